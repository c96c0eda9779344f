- label: MCPServer
  description: A backend of the gateway.
  properties:
    config_key: {unique: true}
    name: string
    catalog: string
    description: string

- label: MCPTool
  properties:
    name: {unique: true, description: The name to call it by.}
    tool: {description: Its name on its server.}
    mcp_server: string
    description: string
    read_only: bool

- label: MCPField
  description: A field of one tool's results. Its key is TOOL/FIELD.
  properties:
    name: {required: true}
    type: string
    semantic: {ref: Semantic.name}
    description: string
  indexes: [{properties: [name]}]
