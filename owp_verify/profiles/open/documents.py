"""What an agent may read: the work order's rules on documents, and its context slots. SPEC 7.3."""

from bundle_format.values import to_seconds
from bundle_format.wire.open_receipts import DocumentRead
from owp_verify.profiles.open.order import Terms
from owp_verify.profiles.open.state import State
from owp_verify.replay.findings import Flag
from owp_verify.replay.fold import REQUEST_SECONDS
from owp_verify.replay.roots import covers


def check_alone(read: DocumentRead, terms: Terms, flag: Flag) -> None:
    """Check that a `read` receipt's members agree with one another."""
    if read.slot and not (read.path and read.call):
        flag("receipt-inconsistent", "fills a slot without a path and a call")
    if read.evidence and any(
        (file.sha256, file.size) != (read.sha256, read.size) for file in read.evidence
    ):
        flag("receipt-inconsistent", "its evidence is not the document that it names")
    if read.observed_at and read.used_at:
        is_at_once = read.occurred_at == read.used_at
        waited = 0 if is_at_once else to_seconds(read.occurred_at) - to_seconds(read.used_at)
        if read.observed_at > read.used_at or not (read.origin or 0 <= waited <= REQUEST_SECONDS):
            flag("receipt-inconsistent", "was not observed, used and then at once recorded")
    elif not read.origin:
        flag("receipt-inconsistent", "lacks the times of observing and use")
    elif any(r.fresh or r.max_age_seconds is not None for r in terms.rules_for(read.name)):
        flag("read-undated", f"the log does not show how old {read.name} was when it was used")


def objection(read: DocumentRead, terms: Terms, state: State) -> str | None:
    """Why the work order does not allow this use of a document, or None if it does."""
    for rule in terms.rules_for(read.name):
        if rule.sha256 not in (None, read.sha256):
            return f"{read.name} is pinned to {rule.sha256}"
        if not (read.observed_at and read.used_at):
            continue
        age = to_seconds(read.used_at) - to_seconds(read.observed_at)
        if rule.max_age_seconds is not None and age > rule.max_age_seconds:
            return f"{read.name} was {age} s old, and may be {rule.max_age_seconds} s old"
        # A log may predate the job that it is imported into.
        since = max(state.last_used.get(read.name, ""), "" if read.origin else state.started_at)
        if rule.fresh and (read.observed_at < since or age > REQUEST_SECONDS):
            return f"{read.name} was not observed afresh for this use"
    return _slot_objection(read, terms, state) if read.slot else None


def note_use(read: DocumentRead, terms: Terms, state: State) -> None:
    """Remember an allowed use, for the rules on freshness and on how full a slot is."""
    rules = terms.rules_for(read.name)
    if rules and read.used_at and any(rule.fresh for rule in rules):
        state.last_used[read.name] = max(read.used_at, state.last_used.get(read.name, ""))
    if read.slot and read.call:
        items = state.slot_items.setdefault(read.call, {})
        items[read.slot] = items.get(read.slot, 0) + 1


def _slot_objection(read: DocumentRead, terms: Terms, state: State) -> str | None:
    slot, path = terms.slots.get(read.slot or ""), read.path or "."
    if slot is None:
        return f"the work order has no slot {read.slot}"
    if not covers(slot.roots, path):
        return f"{path} lies outside the roots of the slot {slot.name}"
    if slot.extensions and not path.lower().endswith(tuple(e.lower() for e in slot.extensions)):
        return f"the slot {slot.name} takes only {', '.join(slot.extensions)}, not {path}"
    if read.size > slot.max_bytes:
        return f"{path} has {read.size} bytes, and the slot {slot.name} takes {slot.max_bytes}"
    if state.slot_items.get(read.call or 0, {}).get(slot.name, 0) >= slot.max_items:
        return f"the slot {slot.name} takes at most {slot.max_items} item(s)"
    return None
