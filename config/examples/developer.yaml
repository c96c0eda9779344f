# A coding swarm on one machine: each agent gets a worktree, and nothing merges until the tests pass.
servers:
  git:
    command: uvx
    args: [mcp-server-git, --repository, .]

roles:
  agent:
    allow: [git.git_log, git.git_show, "git.git_diff*"]
  lead:
    extends: agent
    allow: [fracta_spawn, fracta_say, fracta_wait, fracta_diff, fracta_kill]
    ask: [fracta_merge]

agents:
  copy: [.env]
  setup: npm ci
  check: tests
  max_running: 4
  max_cost: 5

commands:
  tests: npm test
