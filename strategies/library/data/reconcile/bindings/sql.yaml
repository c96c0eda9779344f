# The tables `left` and `right`. For DuckDB or Postgres, change `mcp_tool` to execute_query or query.
source_bindings:
  left_rows:
    mcp_tool: read_query
    quoting: sql
    query_template: SELECT * FROM {{left|identifier}} ORDER BY 1 LIMIT {{limit}} OFFSET {{offset}}
    pagination: {mode: offset, page_size: 100}
    max_rows: 1000000
    timeout: 5m
    field_map: {record: "$"}
  right_rows:
    mcp_tool: read_query
    quoting: sql
    query_template: SELECT * FROM {{right|identifier}} ORDER BY 1 LIMIT {{limit}} OFFSET {{offset}}
    pagination: {mode: offset, page_size: 100}
    max_rows: 1000000
    timeout: 5m
    field_map: {record: "$"}
