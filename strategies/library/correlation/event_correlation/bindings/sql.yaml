# A table `events` with the contract's columns, on the SQLite server. For DuckDB/MotherDuck the tool is
# execute_query(sql), and for Postgres query(sql): change `mcp_tool` alone.
source_bindings:
  events:
    mcp_tool: read_query
    quoting: sql
    query_template: >-
      SELECT "time", action, source_ip, "user", principal, service, resource, error FROM events
      WHERE {{entity}} IN (source_ip, "user", principal, service, resource)
      ORDER BY 1, 2, 3, 4, 5, 6, 7, 8 LIMIT {{limit}} OFFSET {{offset}}
    pagination: {mode: offset, page_size: 100}
    max_rows: 200000
    timeout: 5m
