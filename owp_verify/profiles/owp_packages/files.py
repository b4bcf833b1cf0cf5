"""Reading the files that arm results and scopes cite."""

from typing import Any

import msgspec

from bundle_format.bundle import Bundle
from bundle_format.manifest import Part
from bundle_format.strict_json import try_decode_canonical
from bundle_format.wire.owp_history_receipts import EvidenceRef
from bundle_format.wire.owp_packages_plan import Selector
from owp_verify.replay.context import Context
from owp_verify.replay.evidence import Citations
from owp_verify.replay.findings import Flag


class Files:
    """Reads and parses each file once, however often it is cited."""

    def __init__(self, bundle: Bundle, context: Context) -> None:
        self._bundle = bundle
        self._citations = Citations(bundle, context, "arm-evidence")
        self._content: dict[str, bytes | None] = {}
        self._parsed: dict[tuple[str, type], Any] = {}
        self.uncited = self._citations.uncited

    def cite(self, refs: list[EvidenceRef], flag: Flag) -> list[Part | None]:
        """Check references against the manifest.

        Returns each one's part, or None after a finding.
        """
        return [self._citations.cite(ref.path, ref.sha256, ref.size_bytes, flag) for ref in refs]

    def load(self, refs: list[EvidenceRef], flag: Flag) -> bool:
        """Cite and read files for `parse`. True if all are present with their signed digests."""
        parts = self.cite(refs, flag)
        return all(part and self._read(part) is not None for part in parts)

    def parse[F: msgspec.Struct](self, ref: EvidenceRef, wire_type: type[F]) -> F | None:
        """Decode a file that `load` has read. None unless it is a `wire_type` in canonical form."""
        key = (ref.sha256, wire_type)
        if key not in self._parsed:
            raw = self._content[ref.sha256] or b""
            self._parsed[key] = try_decode_canonical(raw, wire_type)
        found: F | None = self._parsed[key]
        return found

    def specification(self, selector: Selector, flag: Flag) -> bytes | None:
        """Return a selector's specification: the one among its files that has the signed digest."""
        parts = {path: self._citations.optional(path) for path in selector.required_evidence_paths}
        for part in parts.values():
            if part and part.sha256 == selector.selector_spec_digest:
                return self._read(part)
        if absent := [path for path, part in parts.items() if part is None]:
            flag("evidence-missing", f"{absent[0]} is not in the bundle")
        else:
            flag("evidence-altered", f"{next(iter(parts))} does not have the digest signed for it")
        return None

    def _read(self, part: Part) -> bytes | None:
        if part.sha256 not in self._content:
            self._content[part.sha256] = self._bundle.read(part)
        return self._content[part.sha256]
