rules:
  - name: at_risk_without_reason
    severity: error
    query: |
      MATCH (a:Account {stage: 'at_risk', _source: $caller}) WHERE indegree(a, 'THREATENS') = 0
      RETURN a.name AS name
    gap_template:
      description: The account {name} is at risk, but no risk is recorded.
      suggested_action: Add a Risk, and a THREATENS edge from it to {name}.
