"""The steps of a job: start, check, close and decide."""
