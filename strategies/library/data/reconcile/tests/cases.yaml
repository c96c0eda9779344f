- name: every-kind
  params: {key: [id], rename: {total: amount}, ignore: [loaded], tolerance: 0.01}
  tables: &tables
    left_rows:
      - {record: {id: 1, amount: 1.1, at: "2024-01-01T01:00:00+01:00", note: null, loaded: a, region: eu}}
      - {record: {id: 2, amount: 5, note: "007"}}
      - {record: {id: 3}}
      - {record: {id: 3}}
      - {record: {id: 10}}
      - {record: {amount: 9}}
    right_rows:
      - {record: {id: "1", total: "1.11", at: "2024-01-01 00:00:00", note: "", loaded: b}}
      - {record: {id: 2.0, total: 5.02, note: 7}}
      - {record: {id: 3}}
      - {record: {id: 4}}
  expect:
    keys: {equal: 1, different: 1, repeated_key: 1, only_left: 1, only_right: 1, no_key: 1}
    fields_only_left: [region]
    rows:
      - {key: {id: 2}, kind: different, field: amount, left: 5, right: 5.02}
      - {key: {id: 2}, kind: different, field: note, left: "007", right: 7}
      - {key: {id: 3}, kind: repeated_key, left: [{id: 3}, {id: 3}], right: [{id: 3}]}
      - {key: {id: 4}, kind: only_right}
      - {key: {id: 10}, kind: only_left}
      - {kind: no_key, left: [{amount: 9}], right: []}
- {name: wrong-key, params: {key: [region]}, tables: *tables, error: The right rows have no 'region'}
- {name: empty, params: {key: [id]}, expect: {rows: [], keys: {equal: 0}}}
