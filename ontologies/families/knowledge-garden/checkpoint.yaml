rules:
  - name: highlight_without_document
    severity: error
    query: |
      MATCH (h:Highlight {_source: $caller}) WHERE outdegree(h, 'EXCERPT_OF') = 0 RETURN h.id AS id
    gap_template:
      description: The highlight {id} comes from no document.
      suggested_action: Add an EXCERPT_OF edge from {id} to its Document.

  - name: isolated_concept
    severity: info
    query: |
      MATCH (c:Concept {_source: $caller}) WHERE indegree(c) + outdegree(c) = 0 RETURN c.name AS name
    gap_template:
      description: The concept {name} is linked to nothing.
      suggested_action: Link it to a document or to another concept.
