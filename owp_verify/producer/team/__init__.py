"""The team's commands: setting a repository up, and publishing, reviewing and exporting jobs."""
