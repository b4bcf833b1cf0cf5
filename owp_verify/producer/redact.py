"""The public names for withholding parts of a bundle, and for joining copies of one."""

from owp_verify.producer.packing.redaction import merge, redact

__all__ = ["merge", "redact"]
