"""Fuzzing and differential testing. See README.md."""
