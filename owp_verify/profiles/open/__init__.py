"""The open profile: any agent's work, of any length. SPEC 7.

Start at `job.py`, which runs the steps. `versions.py` says how the two versions differ.
"""
