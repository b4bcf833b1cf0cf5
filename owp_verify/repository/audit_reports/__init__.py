"""An audit's result in each format. `rows.py` has the facts, and the rest only lay them out."""
