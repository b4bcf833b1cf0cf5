"""What the bytes are: archive, manifest, strict JSON, keys, signatures and wire types.

This package knows no rule of work. SPEC.md is the normative description.
"""
