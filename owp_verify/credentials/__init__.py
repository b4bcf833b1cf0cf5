"""Finding and masking credentials, in what is recorded, packed and shown.

`rules` has the patterns, `judge` drops their false alarms, and `scan` runs both over a stream.
`search` says where credentials are, also inside the archives that `archives` opens. `markers`
replaces them, and `masking` does so for reports. Nothing here returns or prints a credential.
"""

from owp_verify.credentials.markers import mask, mask_stream, mask_text
from owp_verify.credentials.search import UNSCANNED, Secret, find, refuse

__all__ = ["UNSCANNED", "Secret", "find", "mask", "mask_stream", "mask_text", "refuse"]
