"""Readers of stores that hold signed records."""
