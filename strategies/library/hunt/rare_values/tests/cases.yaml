- name: by-events
  description: The bound is inclusive, an array's items count once for each event, and `end` is left out.
  params: {field: tool.name, at_most: 2, ignore_case: true, end: 2024-01-02T00:00:00Z}
  tables:
    events: &events
      - {time: 2024-01-01T01:00:00Z, event: {host: a, tool: {name: curl}}}
      - {time: 2024-01-01T02:00:00Z, event: {host: b, tool: {name: curl}}}
      - {time: 2024-01-01T03:00:00Z, event: {host: c, tool.name: CURL}}
      - {time: 2024-01-01T04:00:00Z, event: {host: a, tool: [{name: nc}, {name: nc}, {name: awk}]}}
      - {time: 2024-01-01T05:00:00Z, event: {host: a, tool: {name: nc}}}
      - {time: 2024-01-01T06:00:00Z, event: {host: a, tool: {name: null}}}
      - {time: 2024-01-02T00:00:00Z, event: {host: a, tool: {name: nc}}}
  expect:
    examined: 6
    distinct_values: 3
    rows:
      - {value: awk, events: 1}
      - {value: nc, events: 2, first_seen: "2024-01-01T04:00:00", last_seen: "2024-01-01T05:00:00"}
- name: by-entities
  params: {field: tool.name, by: host, at_most: 1}
  tables: {events: *events}
  expect:
    rows:
      - {value: CURL, events: 1, entities: 1, seen_by: [c]}
      - {value: awk, events: 1, entities: 1, seen_by: [a]}
      - {value: nc, events: 3, entities: 1, seen_by: [a]}
- {name: misspelt, params: {field: tool.nmae}, tables: {events: *events}, error: No event has a value at 'tool.nmae'}
- {name: empty, params: {field: x}, expect: {rows: [], examined: 0}}
