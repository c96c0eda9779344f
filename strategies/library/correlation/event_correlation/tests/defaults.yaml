description: With only an entity, it looks at the 24 hours before the run's clock.
params: {entity: o'brien}
now: 2025-03-02T00:00:00Z
tables:
  events:
    - {time: 2025-03-01T00:00:00Z, action: Login, source_ip: 192.0.2.7, user: o'brien}
    - {time: 2025-02-28T23:59:59Z, action: Login, source_ip: 192.0.2.8, user: o'brien}
expect:
  count: 1
  related:
    - {entity: 192.0.2.7, type: source_ip, count: 1}
