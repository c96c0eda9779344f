description: ES|QL on the logs, alerts and documents in Elastic 9.2 or later, through Kibana's Agent Builder.
options:
  url: {description: Kibana's URL, type: url}
  api_key: {description: An encoded API key, type: secret}
server:
  url: "{{url}}/api/agent_builder/mcp"
  headers: {Authorization: "ApiKey {{api_key}}"}
  labels: [private]
  read_only:
    - platform_core_search
    - platform_core_execute_esql
    - platform_core_generate_esql
    - platform_core_get_document_by_id
    - platform_core_get_index_mapping
    - platform_core_list_indices
stores:
  - {uri: "{{url}}", type: elasticsearch, sources: [Elasticsearch indices]}
note: Kibana serves it, so the version is the deployment's. The tool names come from published material.
