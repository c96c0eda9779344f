- name: bursts
  description: Overlapping spans are one burst. Retries, throttling and slow refusals are none.
  params: {actions: 2, within: 1m}
  tables:
    events: &events
      - {time: 2024-01-01T10:00:00Z, principal: thief, service: s3, action: List, source_ip: x, error: AccessDenied}
      - {time: 2024-01-01T10:00:30Z, principal: thief, service: sts, action: WhoAmI, source_ip: z}
      - {time: 2024-01-01T10:01:00Z, principal: thief, service: iam, action: List, error: Client.UnauthorizedOperation}
      - {time: 2024-01-01T10:01:50Z, principal: thief, service: kms, action: List, error: "403"}
      - {time: 2024-01-01T12:00:00Z, principal: thief, action: A, error: Forbidden}
      - {time: 2024-01-01T12:00:00Z, principal: thief, action: B, error: Forbidden}
      - {time: 2024-01-01T10:00:00Z, principal: loop, action: A, error: AccessDenied}
      - {time: 2024-01-01T10:00:01Z, principal: loop, action: A, error: AccessDenied}
      - {time: 2024-01-01T10:00:02Z, principal: loop, action: B, error: Throttling}
      - {time: 2024-01-01T10:01:02Z, principal: loop, action: C, error: AccessDenied}
  expect:
    rows:
      - {principal: thief, first_seen: "2024-01-01T10:00:00", last_seen: "2024-01-01T10:01:50", refusals: 3,
         refused_actions: ["iam:List", "kms:List", "s3:List"], allowed_actions: ["sts:WhoAmI"], source_ips: [x, z]}
      - {principal: thief, first_seen: "2024-01-01T12:00:00", refused_actions: [A, B], allowed_actions: []}
- name: across-the-start
  params: {actions: 2, within: 1m, start: 2024-01-01T10:01:30Z, end: 2024-01-01T12:00:00Z}
  tables: {events: *events}
  expect:
    rows: [{refused_actions: ["iam:List", "kms:List"]}]
- {name: empty, expect: {rows: [], examined: 0}}
