- name: nested
  description: Null and empty text fill nothing, and an array fills its field once.
  params: {top: 1}
  tables:
    events:
      - {event: {id: 1, user: {name: bo}, tags: [x, x, z], note: null}}
      - {event: {id: "1", user.name: ada, note: ""}}
      - {event: {id: 2.5, user: {name: ""}}}
      - {event: {id: true}}
  expect:
    examined: 4
    rows:
      - {field: id, types: [boolean, number, string], filled: 4, coverage: 1, distinct_values: 3, top: [{value: "1", events: 2}]}
      - {field: user.name, filled: 2, coverage: 0.5, top: [{value: ada, events: 1}]}
      - {field: tags, filled: 1, distinct_values: 2, top: [{value: x, events: 1}]}
      - {field: note, types: ["null", string], filled: 0, top: []}
- {name: empty, expect: {rows: [], examined: 0}}
