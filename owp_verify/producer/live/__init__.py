"""Recording an agent live: a Claude Code hook, and a proxy in front of an MCP server."""
