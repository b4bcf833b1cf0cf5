"""What the tables in this folder share."""

from fixtures.builder.open_job import OpenJob
from fixtures.builder.signing import base64url, sha
from tests.support.owp_history_tables import judge

OPEN_KEYS = OpenJob().keys


def started(**terms):
    return OpenJob(**terms).start()


def judge_open(content, **options):
    content = content.bundle() if isinstance(content, OpenJob) else content
    return judge(content, **{"keys": [OPEN_KEYS["maintainer"].text]} | options)


def lengthened(key):
    """It still signs, but goes by 33 bytes, of which libsodium would read only the first 32."""
    key.text, key.id = base64url(key.public + b"!"), f"ed25519:{sha(key.public + b'!')}"
    return key


def found(report):
    """The code of each finding, so that one too many shows."""
    return sorted(finding.code for finding in report.findings)


def notes(report):
    return "\n".join(report.not_established)
