"""All that a feature may import: `feature` in the gateway, `cli` in commands, `files` and `sandbox` anywhere."""
