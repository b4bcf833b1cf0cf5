"""Reading a work order's TOML file."""

import os
import tomllib
from pathlib import Path

import msgspec

from bundle_format.errors import UsageError
from bundle_format.limits import DEFAULT_LIMITS
from bundle_format.values import to_base64url
from owp_verify.options import PathName
from owp_verify.producer.job.key_folder import public_key_in
from owp_verify.producer.orders.draft import OrderDraft
from owp_verify.producer.orders.mistakes import explained, mistake


def read_order_file(path: PathName) -> OrderDraft:
    """Paths of the workspace and of keys are taken from the file's own folder."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            raw = file.read(DEFAULT_LIMITS.record_bytes + 1)
        DEFAULT_LIMITS.enforce("record_bytes", len(raw), str(path))
        draft = msgspec.convert(tomllib.loads(raw.decode("utf-8-sig")), OrderDraft)
    except OSError as error:
        problem = f"cannot read the work order {path}: {error.strerror}"
        raise UsageError(f"{problem}; `owp-bundle order` writes one") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; TOML has to be saved as UTF-8") from None
    except msgspec.ValidationError as error:
        raise explained(str(path), error) from None
    except (ValueError, RecursionError) as error:
        fix = "text goes in straight quotes, with any backslash doubled"
        raise UsageError(f"{path} is not valid TOML: {error}; {fix}") from None
    draft.workspace = str(path.parent / os.path.expanduser(draft.workspace))
    for number, party in enumerate(draft.parties):
        try:
            party.key = to_base64url(public_key_in(party.key, path.parent))
        except UsageError as error:
            raise mistake(str(path), f"parties[{number}].key", f"is no key ({error})") from None
    return draft
