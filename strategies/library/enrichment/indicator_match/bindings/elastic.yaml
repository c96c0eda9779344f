# ECS logs through Elastic Agent Builder, whose tool has no cursor: the window is halved until each part fits.
source_bindings:
  events:
    mcp_tool: platform_core_execute_esql
    quoting: esql
    query_template: >-
      FROM logs-* METADATA _id
      | WHERE @timestamp >= TO_DATETIME({{start}}) AND @timestamp <= TO_DATETIME({{end}})
      | SORT @timestamp
      | LIMIT {{limit}}
    pagination: {mode: time, start_param: start, end_param: end, page_size: 100, resolution: 1ms}
    max_rows: 100000
    timeout: 2m
    field_map:
      time: "@timestamp"
      event: "$"
