"""Evidence in a git repository: the evidence branch, covering, the gate and the audit. SPEC 15."""
