"""Real agent clients for tests: `harness` starts them, and `script` says what the model asks for."""
