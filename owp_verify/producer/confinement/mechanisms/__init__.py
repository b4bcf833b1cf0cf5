"""The confinement mechanisms of the operating system, each set up from one `Access`."""
