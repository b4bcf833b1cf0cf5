"""What the tables in this folder share."""

from fixtures.builder.open_job import OpenJob
from tests.v01.tables import judge

OPEN_KEYS = OpenJob().keys


def started(**terms):
    return OpenJob(**terms).start()


def judge_open(content, **options):
    content = content.bundle() if isinstance(content, OpenJob) else content
    return judge(content, **{"keys": [OPEN_KEYS["maintainer"].text]} | options)


def found(report):
    """The code of each finding, so that one too many shows."""
    return sorted(finding.code for finding in report.findings)


def notes(report):
    return "\n".join(report.not_established)
