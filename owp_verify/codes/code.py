"""What a code fixes about a finding."""

from typing import NamedTuple

from owp_verify.verdict import Claim, Kind

INTACT = (Claim.INTACT,)
AUTHORIZED = (Claim.AUTHORIZED,)
TESTED = (Claim.TESTED,)
ACCEPTED = (Claim.ACCEPTED,)
WORK = AUTHORIZED + TESTED + ACCEPTED
EVERY_CLAIM = INTACT + WORK

FRESH_COPY = "Ask the sender for a fresh copy; anyone could have changed this one."
ASK_FOR_REST = "Ask the sender for the complete bundle."
ASK_SIGNER = "Do not rely on this work; take the record up with its signer."
ASK_ACTOR = "Do not rely on this work; take the action up with its actor."
LATER_BUNDLE = "Ask for a later bundle, or leave this claim out of --require."
NEW_ORDER = "This work order is over; more work needs a new one."
RIGHT_BUNDLE = "Check what you asked for, then ask the sender for the bundle of that work."


class Code(NamedTuple):
    kind: Kind
    claims: tuple[Claim, ...]
    advice: str
