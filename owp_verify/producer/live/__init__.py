"""Recording an agent while it works.

`admission` decides whether a call may go ahead, and records it. Three things feed it: `hook`
handles the events of an agent client, `recorder` serves those events during `owp-bundle run`, and
`proxy` stands in front of an MCP server. `adapters` has one module for each client.
"""
