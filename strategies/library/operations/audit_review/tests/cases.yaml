- name: findings
  description: A refused attempt in the baseline does not make a tool usual. Half of the calls is not most of them.
  params: {refusals: 3, failures: 2}
  tables:
    usage:
      - {caller: ada, tool: git.commit, source_ip: x, outcome: ok, writes: true, recent: false, calls: 9, first_seen: 2024-12-01}
      - {caller: ada, tool: git.reset, source_ip: x, outcome: denied, writes: true, recent: false, calls: 9, first_seen: 2024-12-01}
      - {caller: ada, tool: git.commit, source_ip: x, outcome: ok, writes: true, recent: true, calls: 2, first_seen: 2024-12-31}
      - {caller: ada, tool: git.commit, source_ip: x, outcome: error, writes: true, recent: true, calls: 2, first_seen: 2024-12-31}
      - {caller: ada, tool: git.reset, source_ip: z, outcome: ok, writes: true, recent: true, calls: 1, first_seen: 2024-12-31T01:00:00Z}
      - {caller: bo, tool: db.drop, outcome: denied, writes: true, recent: true, calls: 2, first_seen: 2024-12-31T02:00:00Z}
      - {caller: bo, tool: db.dump, outcome: denied, writes: false, recent: true, calls: 1, first_seen: 2024-12-31T03:00:00Z}
      - {caller: bo, tool: db.put, outcome: timeout, writes: true, recent: true, calls: 2, first_seen: 2024-12-31T04:00:00Z}
      - {tool: authenticate, source_ip: w, outcome: denied, writes: false, recent: true, calls: 3, first_seen: 2024-12-31T05:00:00Z}
  expect:
    examined: 13
    new_callers: [bo]
    rows:
      - {finding: new_address, caller: ada, about: [z]}
      - {finding: new_write, caller: ada, about: [git.reset], calls: 1}
      - {finding: refusals, caller: bo, about: [db.drop, db.dump], calls: 3}
      - {finding: failures, caller: bo, about: [db.put], calls: 2}
      - {finding: refusals, caller: w, about: [authenticate]}
- {name: empty, expect: {rows: [], examined: 0}}
