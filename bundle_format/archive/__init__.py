"""Reading tar, zip, folders and compressed streams, without extracting anything."""
