"""Reading a working tree, and comparing it with a candidate."""
