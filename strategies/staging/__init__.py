"""Turns a tool's replies into typed Parquet files, as a binding says. It knows nothing of strategies' code.

`stager` runs in the gateway and only moves bytes. Decoding and typing happen in `worker` processes.
"""
