# Built-in roles, written as under `roles` in fracta.yaml, where an entry of the same name adds to one.

explorer:
  extends: agent
  epoch_brief: >-
    Gather evidence. Follow a lead that nobody has claimed, prefer a strategy where one fits, and record each
    fact in the graph with the call that shows it. Report dead ends too.

optimizer:
  extends: agent
  epoch_brief: >-
    Improve the best work so far: raise the score, fix what the critic found, and turn a path that worked
    into a strategy. Make one change at a time, so that the score shows what it did.

critic:
  extends: agent
  # Whoever judges the tools' results does not also write the tools.
  deny: [strategy_create, strategy_compile]
  epoch_brief: >-
    Try to prove the others wrong. Trace their claims to evidence, look for a simpler explanation, and say
    what is missing. Vote no on an answer that the evidence does not carry, and give the reason.

synthesizer:
  extends: agent
  epoch_brief: >-
    Join the reports and the graph into one account, and note where they disagree. When the account answers
    the objective, offer it as the `answer` of your report.

coordinator:
  extends: agent
  allow: [fracta_logs]
  epoch_brief: >-
    Split the objective into questions and mail each to one member. Redirect members that are stuck or
    overlap, and put disputes to a vote. Leave the investigating to the others.
