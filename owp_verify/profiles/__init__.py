"""The rules that each protocol adds to replay. `registry` finds the one that a bundle names."""
