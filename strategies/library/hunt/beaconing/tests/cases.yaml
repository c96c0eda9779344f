- name: steady
  description: >-
    The intervals to c2 are 60, 75, 45, 60 and 3600: the median is 60, and four are within 15 of it.
    Those to the web site are 5, 100, 20 and 400. The scan is one burst.
  params: {min_contacts: 5}
  tables:
    connections: &connections
      - {time: 2024-01-01T00:00:00Z, source: a, destination: c2, bytes: 100}
      - {time: 2024-01-01T00:01:00Z, source: a, destination: c2, bytes: 100}
      - {time: 2024-01-01T00:01:01Z, source: a, destination: c2, bytes: 9000}
      - {time: 2024-01-01T00:02:15Z, source: a, destination: c2, bytes: 100}
      - {time: 2024-01-01T00:03:00Z, source: a, destination: c2, bytes: 100}
      - {time: 2024-01-01T00:04:00Z, source: a, destination: c2}
      - {time: 2024-01-01T01:04:00Z, source: a, destination: c2, bytes: 120}
      - {time: 2024-01-01T00:00:30Z, source: b, destination: c2}
      - {time: 2024-01-01T00:00:00Z, source: a, destination: web, port: 443}
      - {time: 2024-01-01T00:00:05Z, source: a, destination: web, port: 443}
      - {time: 2024-01-01T00:01:45Z, source: a, destination: web, port: 443}
      - {time: 2024-01-01T00:02:05Z, source: a, destination: web, port: 443}
      - {time: 2024-01-01T00:08:45Z, source: a, destination: web, port: 443}
      - {time: 2024-01-01T00:00:00Z, source: a, destination: scan}
      - {time: 2024-01-01T00:00:01Z, source: a, destination: scan}
      - {time: 2024-01-01T00:00:02Z, source: a, destination: scan}
      - {time: 2024-01-01T00:00:03Z, source: a, destination: scan}
      - {time: 2024-01-01T00:00:04Z, source: a, destination: scan}
      - {source: a, destination: c2}
  expect:
    examined: 18
    rows:
      - {source: a, destination: c2, port: null, contacts: 6, interval_seconds: 60, regularity: 0.8, jitter: 0.25,
         median_bytes: 100, sources_of_destination: 2}
- {name: too-few, params: {min_contacts: 7}, tables: {connections: *connections}, expect: {rows: []}}
- {name: ignored, params: {min_contacts: 5, ignore: [c2]}, tables: {connections: *connections}, expect: {rows: []}}
- {name: percent, params: {min_regularity: 70}, error: Write 70% as 0.7}
- {name: empty, expect: {rows: [], examined: 0}}
