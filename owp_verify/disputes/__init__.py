"""Checking a bundle against another party's evidence (`--against`)."""
