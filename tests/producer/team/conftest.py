"""A team whose author has recorded the branch `fix`, and not yet pushed it."""

import pytest

from tests.support.team import Team
from tests.support.team_copies import FILES, copy_of, edit


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    team = Team(tmp_path_factory.mktemp("recorded"), ("lead", "author", "reviewer"), FILES)
    team.author.git("switch", "--quiet", "--create", "fix")
    team.author.owp("run", "Fix line 2", *edit(2, "fixed"))
    return team


@pytest.fixture
def team(recorded, tmp_path):
    return copy_of(recorded, tmp_path)
