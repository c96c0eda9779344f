# ECS logs through Elastic Agent Builder. Its tool has no cursor and by default stops at 100 rows,
# so the window is halved until each part fits.
source_bindings:
  events:
    mcp_tool: platform_core_execute_esql
    quoting: esql
    query_template: >-
      FROM logs-*
      | WHERE @timestamp >= TO_DATETIME({{start}}) AND @timestamp <= TO_DATETIME({{at}})
      | EVAL source_ip = TO_STRING(source.ip)
      | WHERE source_ip == {{entity}} OR user.name == {{entity}} OR user.id == {{entity}}
      OR event.provider == {{entity}} OR host.name == {{entity}}
      | KEEP @timestamp, event.action, source_ip, user.name, user.id, event.provider, host.name, error.code
      | SORT @timestamp
      | LIMIT {{limit}}
    pagination: {mode: time, start_param: start, end_param: at, page_size: 100, resolution: 1ms}
    max_rows: 100000
    timeout: 2m
    field_map:
      time: "@timestamp"
      action: event.action
      user: user.name
      principal: user.id
      service: event.provider
      resource: host.name
      error: error.code
    # The tool leaves out a column that is null in every row.
    optional_columns: [action, source_ip, user, principal, service, resource, error]
