# A table `raw_events` with the contract's columns. For DuckDB or Postgres, change `mcp_tool` to execute_query or query.
source_bindings:
  events:
    mcp_tool: read_query
    quoting: sql
    query_template: >-
      SELECT "time", event FROM raw_events
      ORDER BY 1, 2 LIMIT {{limit}} OFFSET {{offset}}
    pagination: {mode: offset, page_size: 20}
    max_rows: 200000
    timeout: 5m
