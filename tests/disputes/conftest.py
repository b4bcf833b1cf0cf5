import itertools

import pytest

from fixtures.builder import shapes
from fixtures.builder.open_job import OpenJob
from tests.authority import Authority


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def save(tmp_path):
    """Writes text, bytes, a job or a list of a 0.1 job's parts to a new file."""
    numbers = itertools.count(1)

    def save(content):
        if isinstance(content, OpenJob):
            content = content.bundle()
        elif not isinstance(content, str | bytes | list):
            content = shapes.parts(content)
        if isinstance(content, list):
            content = shapes.tar(shapes.members(content))
        path = tmp_path / f"file-{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
