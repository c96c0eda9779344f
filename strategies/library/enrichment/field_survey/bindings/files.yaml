# CloudTrail files under the root of a `files` server. For other logs, change `mcp_args` and the path of `time`.
source_bindings:
  events:
    mcp_tool: read
    mcp_args: {path: "**/*.json*", items_path: Records}
    pagination: {mode: offset, page_size: 5000}
    max_rows: 5000000
    timeout: 5m
    field_map:
      time: eventTime
      event: "$"
    optional_columns: [time]
