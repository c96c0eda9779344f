# ECS logs through OpenSearch's server, which stops at 100 hits: the window is halved until each part fits.
source_bindings:
  events:
    mcp_tool: SearchIndexTool
    mcp_args:
      index: logs-*
      query_dsl:
        query:
          bool:
            filter:
              - range: {"@timestamp": {gte: "{{start}}", lte: "{{end}}"}}
        sort: ["@timestamp"]
    pagination: {mode: time, start_param: start, end_param: end, limit_param: size, page_size: 100, resolution: 1ms}
    max_rows: 100000
    timeout: 2m
    field_map:
      time: "@timestamp"
      event: "$"
