- name: pauses
  description: A pause of exactly `idle` does not end a session, and events of one moment stay together.
  tables:
    events: &events
      - {time: 2024-01-01T10:00:00Z, principal: user/ada, action: Login, source_ip: x}
      - {time: 2024-01-01T10:10:00Z, principal: user/ada, service: s3, action: Get, source_ip: x, error: Denied}
      - {time: 2024-01-01T10:40:00Z, principal: user/ada, action: Login, error: ""}
      - {time: 2024-01-01T11:10:01Z, principal: user/ada, action: Put, source_ip: z}
      - {time: 2024-01-01T11:10:01Z, principal: user/ada, action: Delete, source_ip: x}
      - {time: 2024-01-01T10:55:00Z, principal: user/bo}
      - {time: 2024-01-01T10:55:00Z, action: Anonymous}
  expect:
    examined: 6
    rows:
      - {principal: user/ada, session: 1, seconds: 2400, events: 3, errors: 1, actions: [Login, "s3:Get"], new_source_ips: []}
      - {principal: user/bo, session: 1, seconds: 0, actions: [], source_ips: []}
      - {principal: user/ada, session: 2, events: 2, actions: [Delete, Put], source_ips: [x, z], new_source_ips: [z]}
- {name: one-identity, params: {principal: BO}, tables: {events: *events}, expect: {rows: [{principal: user/bo}]}}
- {name: empty, expect: {rows: [], examined: 0}}
