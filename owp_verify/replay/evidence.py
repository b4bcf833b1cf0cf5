"""Checking the manifest's unsigned list of parts against what signed records cite. SPEC 2."""

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from owp_verify.replay.context import Context
from owp_verify.replay.findings import Flag


class Citations:
    """The parts of one role by name, and which of them a record has cited."""

    def __init__(self, bundle: Bundle, context: Context, role: str) -> None:
        self._listed: dict[str, Part] = {}
        for part in bundle.parts(role):
            if part.name in self._listed:
                context.findings.add("record-repeated", part.name, "is listed twice")
            self._listed.setdefault(part.name, part)
        self._uncited = dict(self._listed)

    def cite(self, name: str, sha256: str, size: int | None, flag: Flag) -> Part | None:
        """Return the part with this name and content, or report why there is none."""
        part = self.optional(name)
        if part is None:
            flag("evidence-missing", f"{name} is not in the bundle")
        elif part.sha256 != sha256 or size not in (None, part.size):
            flag("evidence-altered", f"{name} does not have the size and digest signed for it")
            return None
        return part

    def optional(self, name: str) -> Part | None:
        """Mark a part as cited, and return it if the bundle lists it."""
        self._uncited.pop(name, None)
        return self._listed.get(name)

    def uncited(self) -> list[str]:
        """The names of the parts that nothing has cited, in the manifest's order."""
        return list(self._uncited)


def report_uncited(context: Context, names: list[str], *, history_is_sealed: bool) -> None:
    """Report uncited parts. If the history is still open, a missing later receipt may cite them."""
    for name in names:
        if history_is_sealed:
            context.findings.add(
                "part-uncited", name, "is in the bundle, but no signed record cites it"
            )
        else:
            context.findings.add(
                "history-missing", name, "belongs to a receipt that is not in the bundle"
            )
