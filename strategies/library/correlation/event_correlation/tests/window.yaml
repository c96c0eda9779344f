description: The window holds both of its ends, and other entities' events stay out.
params: {entity: 192.0.2.7, at: "2025-03-01T13:00:00+01:00", window: 1h}
tables:
  events:
    - {time: 2025-03-01T12:00:00Z, action: GetObject, source_ip: 192.0.2.7, user: ada, service: s3, error: AccessDenied}
    - {time: 2025-03-01T11:00:00Z, action: Login, source_ip: 192.0.2.7, user: ada, service: signin}
    - {time: 2025-03-01T10:59:59Z, action: TooEarly, source_ip: 192.0.2.7, user: ada}
    - {time: 2025-03-01T12:00:01Z, action: TooLate, source_ip: 192.0.2.7, user: ada}
    - {time: 2025-03-01T11:30:00Z, action: Login, source_ip: 192.0.2.70, user: grace}
expect:
  count: 2
  events:
    - {time: 2025-03-01T11:00:00Z, action: Login, error: null}
    - {time: 2025-03-01T12:00:00Z, action: GetObject, error: AccessDenied}
  related:
    - {entity: ada, type: user, count: 2}
    - {entity: s3, type: service, count: 1}
    - {entity: signin, type: service, count: 1}
