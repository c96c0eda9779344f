- label: Strategy
  properties:
    name: {unique: true}
    description: string
    tags: string[]
    available: {type: bool, description: False once it has been removed or cannot be loaded.}
    tools: {type: "string[]", description: "The tools, or patterns of them, that it may call."}

- label: StrategyVersion
  description: Its key is STRATEGY@VERSION.
  properties:
    strategy: string
    version: string

- label: StrategyRun
  properties:
    run_id: {unique: true}
    status: string
    finished_at: datetime

- label: StrategyColumn
  description: A column that a contract expects. Its key is STRATEGY/TABLE/COLUMN.
  properties:
    name: string
    table: string
    type: string
    semantic: {ref: Semantic.name}

- label: OntologyLabel
  description: A label on which a strategy depends.
  properties:
    name: {unique: true}
