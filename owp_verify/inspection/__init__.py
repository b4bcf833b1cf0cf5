"""Looking into bundles without judging them: show, extract and diff."""
