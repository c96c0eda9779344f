- name: guessing
  description: >-
    The span holds both of its ends. Ada's own sign-in from the office does not hide the attacker's,
    and the attacker's second is not reported again.
  params: {failures: 3, within: 10m}
  tables:
    logins: &guessing
      - {time: 2024-01-01T09:59:59Z, user: ada, source_ip: x, outcome: failure}
      - {time: 2024-01-01T10:00:00Z, user: ada, source_ip: x, outcome: failure}
      - {time: 2024-01-01T10:01:00Z, user: ada, source_ip: office, outcome: success}
      - {time: 2024-01-01T10:05:00Z, user: Ada, source_ip: z, outcome: Failure}
      - {time: 2024-01-01T10:06:00Z, user: ada, source_ip: x}
      - {time: 2024-01-01T10:10:00Z, user: ada, outcome: failure}
      - {time: 2024-01-01T10:10:00Z, user: ada, source_ip: x, outcome: Success}
      - {time: 2024-01-01T10:10:00Z, user: ada, source_ip: x, outcome: success}
      - {time: 2024-01-01T10:10:01Z, user: ada, source_ip: x, outcome: success}
  expect: &found
    rows:
      - {time: "2024-01-01T10:10:00", user: ada, source_ip: x, pattern: guessing, failures: 3,
         first_failure: "2024-01-01T10:00:00", failed_from: [x, z]}
- name: across-the-start
  params: {failures: 3, within: 10m, start: 2024-01-01T10:10:00Z}
  tables: {logins: *guessing}
  expect: *found
- {name: one-short, params: {failures: 4, within: 10m}, tables: {logins: *guessing}, expect: {rows: []}}
- name: spraying
  params: {accounts: 2}
  tables:
    logins:
      - {time: 2024-01-01T10:00:00Z, user: bo, source_ip: x, outcome: failure}
      - {time: 2024-01-01T10:00:01Z, user: bo, source_ip: x, outcome: failure}
      - {time: 2024-01-01T10:00:02Z, user: early, source_ip: x, outcome: success}
      - {time: 2024-01-01T10:00:03Z, user: cy, source_ip: x, outcome: failure}
      - {time: 2024-01-01T10:00:04Z, user: di, source_ip: x, outcome: success}
      - {time: 2024-01-01T10:00:05Z, user: ed, source_ip: office, outcome: success}
  expect:
    rows: [{user: di, pattern: spraying, failures: 3, accounts: 2}]
- {name: empty, expect: {rows: [], examined: 0}}
