"""What the caller trusts: keys, the trust file and timestamp authorities."""
