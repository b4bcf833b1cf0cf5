"""Real agent clients for tests: `harness` starts them, and `script` is what the model says."""
