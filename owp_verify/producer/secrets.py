"""The public names of the credential scan. It is implemented in `owp_verify.credentials`."""

from owp_verify.credentials import UNSCANNED, Secret, find, mask, mask_stream, mask_text, refuse

__all__ = ["UNSCANNED", "Secret", "find", "mask", "mask_stream", "mask_text", "refuse"]
