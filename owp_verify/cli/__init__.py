"""The two commands. They parse options and print; no rule lives here."""

BLOCK_EXIT = 2  # Claude Code lets the call run after any other code from a hook
