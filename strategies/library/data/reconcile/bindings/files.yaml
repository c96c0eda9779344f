# The files or globs `left` and `right`, in any format that the `files` server reads.
source_bindings:
  left_rows:
    mcp_tool: read
    mcp_args: {path: "{{left}}"}
    pagination: {mode: offset, page_size: 5000}
    max_rows: 1000000
    timeout: 5m
    field_map: {record: "$"}
  right_rows:
    mcp_tool: read
    mcp_args: {path: "{{right}}"}
    pagination: {mode: offset, page_size: 5000}
    max_rows: 1000000
    timeout: 5m
    field_map: {record: "$"}
