"""Readers of unsigned logs, one module for each format."""
