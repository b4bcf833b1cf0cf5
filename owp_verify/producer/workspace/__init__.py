"""The folder in which the work is done, as trees. Nothing that it holds is ever run."""
