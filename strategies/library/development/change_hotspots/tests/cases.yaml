- name: renamed
  description: The older commit's changes count under the file's present name, and a deleted file drops out.
  params: {server: git}
  calls:
    - tool: git.git_log
      result: "Commit history:\nCommit: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb\nAuthor: Bo\nDate: 2024\nMessage: Fix it\n\n\
        Commit: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\nAuthor: Ada\nDate: 2024\nMessage: Add prefixes\n"
    - tool: git.git_show
      arguments: {repo_path: ., revision: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb}
      result: "commit b\nAuthor: Bo <bo@x.test>\nDate:   2024-01-02 01:00:00 +0100\n\n    Fix it\n\
        \n--- a/old.sql\n+++ b/new.sql\n@@ -1,2 +1,2 @@\n--- a/comment\n+++ b/comment\n two\n\
        \n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"
    - tool: git.git_show
      arguments: {repo_path: ., revision: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
      result: "commit a\nAuthor: Ada <ada@x.test>\nDate:   2024-01-01 00:00:00 +0000\n\n    Add prefixes\n\
        \n--- /dev/null\n+++ b/old.sql\n@@ -0,0 +1,2 @@\n+-- a/comment\n+two\n\
        \n--- /dev/null\n+++ b/gone\n@@ -0,0 +1 @@\n+x\n\
        \n--- /dev/null\n+++ b/uv.lock\n@@ -0,0 +1 @@\n+x\n"
  expect:
    commits: 2
    rows:
      - {file: new.sql, commits: 2, fixes: 1, added: 3, removed: 1, authors: 2, main_author_share: 0.5,
         changes_with: null, last_changed: "2024-01-02T00:00:00+00:00"}
- name: no-commits
  params: {server: git}
  calls: [{tool: git.git_log, result: "Commit history:\n"}]
  expect: {rows: [], commits: 0}
