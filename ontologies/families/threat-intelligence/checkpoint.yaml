rules:
  - name: indicator_of_nothing
    severity: warning
    query: |
      MATCH (i:Indicator {_source: $caller}) WHERE outdegree(i, 'INDICATES') = 0 RETURN i.name AS name
    gap_template:
      description: Nothing says what the indicator {name} indicates.
      suggested_action: Add an INDICATES edge from it.
