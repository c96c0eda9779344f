"""The commands. All but `strategy new` and `strategy test` only call tools. Heavy imports wait until used."""
