"""The `files` MCP server: exports under one folder, as rows. A process of its own that knows no gateway."""
