"""`owp-bundle run`: one round of work on a branch, from its work order to its closing record."""
