rules:
  - name: supported_claim_without_support
    severity: error
    query: |
      MATCH (c:Claim {status: 'supported', _source: $caller})
      WHERE indegree(c, 'SUPPORTS') + outdegree(c, 'CITES') = 0 RETURN c.id AS id
    gap_template:
      description: The claim {id} is marked supported, but nothing supports it.
      suggested_action: Add a SUPPORTS edge from a Source or Finding to {id}, or mark it disputed.

  - name: claim_without_source
    severity: warning
    query: |
      MATCH (c:Claim {_source: $caller}) WHERE coalesce(c.status, 'proposed') = 'proposed'
      AND indegree(c, 'SUPPORTS') + outdegree(c, 'CITES') = 0 RETURN c.id AS id
    gap_template:
      description: The claim {id} has no source.
      suggested_action: Add a SUPPORTS edge from a Source or Finding to {id}.

  - name: unanswered_counter_claim
    severity: warning
    query: |
      MATCH (a:Claim {status: 'supported'})-[:CONTRADICTS]->(b:Claim {status: 'supported'})
      RETURN a.id AS counter, b.id AS id
    gap_template:
      description: The claims {id} and {counter} contradict each other, and both are marked supported.
      suggested_action: Mark one of them disputed or refuted.
