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
              - range: {"@timestamp": {gte: "{{history_start}}", lte: "{{end}}"}}
        sort: ["@timestamp"]
    pagination: {mode: time, start_param: history_start, end_param: end, limit_param: size, page_size: 100, resolution: 1ms}
    max_rows: 100000
    timeout: 2m
    field_map:
      time: "@timestamp"
      principal: user.id
      service: event.provider
      action: event.action
      source_ip: source.ip
      error: error.code
    optional_columns: [service, source_ip, error]
