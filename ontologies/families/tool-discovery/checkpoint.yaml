rules:
  - name: source_without_store
    severity: warning
    query: |
      MATCH (s:DomainSource {_source: $caller}) WHERE outdegree(s, 'STORED_IN') = 0 RETURN s.name AS name
    gap_template:
      description: Nothing says where the source {name} is stored.
      suggested_action: Add a DataStore, and a STORED_IN edge from {name} to it.

  - name: store_without_server
    severity: warning
    query: |
      MATCH (s:DataStore {_source: $caller}) WHERE outdegree(s, 'QUERYABLE_VIA') = 0 RETURN s.uri AS uri
    gap_template:
      description: Nothing says which server reaches {uri}.
      suggested_action: Add a QUERYABLE_VIA edge from {uri} to its MCPServer.
