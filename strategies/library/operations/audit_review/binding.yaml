# The log counts its own rows, so that a month of calls is a small table.
source_bindings:
  usage:
    mcp_tool: audit_query
    quoting: sql
    mcp_args:
      sql: >-
        SELECT caller, tool, source_ip, outcome, server <> 'fracta' AND NOT coalesce(read_only, false) AS writes,
        time >= {{start}}::TIMESTAMPTZ AS recent, count(*) AS calls, min(time) AS first_seen
        FROM audit
        WHERE time >= {{history_start}}::TIMESTAMPTZ AND time < {{end}}::TIMESTAMPTZ AND mode IS DISTINCT FROM 'system'
        GROUP BY ALL ORDER BY ALL
    pagination: {mode: cursor, next_cursor_path: next, page_size: 10000}
    max_rows: 1000000
    timeout: 2m
