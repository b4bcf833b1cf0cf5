"""Writing bundle files, without the parts that hold credentials."""
