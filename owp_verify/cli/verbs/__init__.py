"""The verbs of owp-bundle. Each module has an `app` that holds its own."""
