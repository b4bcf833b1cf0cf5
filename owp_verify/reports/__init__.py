"""The output formats of a report. They present the verdict, and never decide it."""
