# ECS logs through OpenSearch's MCP server, whose searches stop at 100 hits,
# so the window is halved until each part fits.
source_bindings:
  events:
    mcp_tool: SearchIndexTool
    mcp_args:
      index: logs-*
      query_dsl:
        query:
          bool:
            filter:
              - range: {"@timestamp": {gte: "{{start}}", lte: "{{at}}"}}
              # Lenient, since a name is no value for a field of addresses.
              - multi_match:
                  query: "{{entity}}"
                  type: phrase
                  lenient: true
                  fields: [source.ip, user.name, user.id, event.provider, host.name]
        sort: ["@timestamp"]
    pagination: {mode: time, start_param: start, end_param: at, limit_param: size, page_size: 100, resolution: 1ms}
    max_rows: 100000
    timeout: 2m
    field_map:
      time: "@timestamp"
      action: event.action
      source_ip: source.ip
      user: user.name
      principal: user.id
      service: event.provider
      resource: host.name
      error: error.code
    optional_columns: [action, source_ip, user, principal, service, resource, error]
