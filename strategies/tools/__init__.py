"""The `strategy_*` and `schedule_*` tools."""
