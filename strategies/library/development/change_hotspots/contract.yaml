name: change_hotspots
description: >-
  Ranks a git repository's files by how often they change, with churn, authors, fixes and the file that most often
  changes with each. It follows renames. Defects gather in these files, so review and refactor there first.
tags: [development, git]

params:
  repository: {type: str, default: ., description: "Its path, as the git server sees it."}
  server: {type: str, description: "The git server's name, if there are several."}
  commits: {type: int, default: 200, description: How many of the latest commits to read.}
  since: {type: timestamp, description: No commit before this.}
  exclude: {type: list, default: ["*.lock", "*-lock.*"], description: Globs of paths to leave out.}
  max_files: {type: int, default: 50, description: "A commit of more files, such as a reformatting, is left out."}
  top: {type: int, default: 20, description: How many files to give.}

requires:
  graph: false
  tools: ["*.git_log", "*.git_show"]
