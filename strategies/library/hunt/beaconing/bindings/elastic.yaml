# ECS logs through Elastic Agent Builder, whose tool has no cursor: the window is halved until each part fits.
source_bindings:
  connections:
    mcp_tool: platform_core_execute_esql
    quoting: esql
    query_template: >-
      FROM logs-* METADATA _id
      | WHERE @timestamp >= TO_DATETIME({{start}}) AND @timestamp <= TO_DATETIME({{end}})
      | WHERE source.ip IS NOT NULL AND destination.ip IS NOT NULL
      | KEEP _id, @timestamp, source.ip, destination.ip, destination.port, source.bytes
      | SORT @timestamp
      | LIMIT {{limit}}
    pagination: {mode: time, start_param: start, end_param: end, page_size: 100, resolution: 1ms}
    max_rows: 100000
    timeout: 2m
    field_map:
      time: "@timestamp"
      source: source.ip
      destination: destination.ip
      port: destination.port
      bytes: source.bytes
    optional_columns: [port, bytes]
