"""The verbs of owp-bundle. cli/verb_table.py lists them, and imports the one that is run."""
