"""The two commands. They parse options and print; no rule lives here."""
