"""Reads other programs' server settings as ours. It changes nothing: `server_enrol` does that."""
