name: tool-discovery
version: "1"
description: Where data lives, which tools reach it, and which strategies use them.
authority:
  inventory: [MCPServer, MCPTool, Strategy, StrategyVersion, StrategyRun, StrategyColumn, OntologyLabel]
  scaffold: [DomainSource, DataStore, MCPField, Semantic]
