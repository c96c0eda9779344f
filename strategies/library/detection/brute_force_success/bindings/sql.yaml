# A table `logins` with the contract's columns. For DuckDB or Postgres, change `mcp_tool` to execute_query or query.
source_bindings:
  logins:
    mcp_tool: read_query
    quoting: sql
    query_template: >-
      SELECT "time", "user", source_ip, outcome FROM logins
      ORDER BY 1, 2, 3, 4 LIMIT {{limit}} OFFSET {{offset}}
    pagination: {mode: offset, page_size: 100}
    max_rows: 200000
    timeout: 5m
