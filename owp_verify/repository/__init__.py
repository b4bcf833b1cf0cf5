"""The CI gate: a bundle held against the commit under review."""
