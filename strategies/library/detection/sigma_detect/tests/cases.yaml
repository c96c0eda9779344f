- name: every-rule-is-accounted-for
  params:
    logsource: {product: linux}
    samples: 1
    rule_text: |
      title: Netcat
      level: low
      logsource: {product: linux}
      detection: {tool: {process.name|endswith: /NC}, own: {user: root}, condition: tool and not own}
      ---
      title: Shadow
      level: high
      logsource: {category: process_creation}
      detection: {words: [/etc/shadow], condition: words}
      ---
      title: Misspelt
      logsource: {product: linux}
      detection: {selection: {usr: root}, condition: selection}
      ---
      title: Broken
      logsource: {product: linux}
      detection: {selection: {user: root}, condition: selection and other}
      ---
      title: Windows
      logsource: {product: windows}
      detection: {selection: {user: root}, condition: selection}
  tables:
    events:
      - {time: 2024-01-01T11:00:00Z, event: {process: {name: /bin/nc}, user: ada}}
      - {time: 2024-01-01T10:00:00Z, event: {process: {name: /bin/nc}}}
      - {time: 2024-01-01T12:00:00Z, event: {process: {name: /bin/nc}, user: root}}
      - {event: {process: {args: [cat, /etc/shadow-]}}}
      - {time: 2025-01-01T00:00:00Z, event: {process: {name: /bin/nc}}}
  expect:
    examined: 4
    rows:
      - {title: Shadow, level: high, hits: 1, first_seen: null}
      - {title: Netcat, hits: 2, first_seen: "2024-01-01T10:00:00", last_seen: "2024-01-01T11:00:00",
         samples: [{process: {name: /bin/nc}}]}
    rules:
      - {title: Netcat, absent_fields: []}
      - {title: Shadow}
      - {title: Misspelt, hits: 0, absent_fields: [usr]}
    not_run: [{title: Broken}]
    other_logsource: [{title: Windows}]
- {name: nothing-to-run, params: {rule_text: "just text"}, error: "No rule can be run. rule_text: It is not a Sigma rule"}
