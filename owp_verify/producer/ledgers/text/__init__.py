"""Reading lines and JSON values from files, for every reader."""
