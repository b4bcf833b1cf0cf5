import re

import pytest

from owp_verify import UsageError
from owp_verify.producer.recording import (
    draft_order,
    make_keys,
    read_order_file,
    start_job,
    write_order_file,
)
from tests.support.recording import git, new_repository


@pytest.fixture
def order(tmp_path):
    make_keys(tmp_path / "keys")
    repo = new_repository(tmp_path / "repo")
    draft = draft_order(repo, tmp_path / "keys", "Fix", ["true"], write_roots=["src"])
    write_order_file(draft, tmp_path / "order.toml")
    return tmp_path / "order.toml"


def started(order):
    with start_job(order, order.parent / "job", order.parent / "keys") as job:
        return job.order


def test_every_commented_example_is_valid(order):
    order.write_text(re.sub(r"^# (\[\[|\w+ = )", r"\1", order.read_text(), flags=re.MULTILINE))
    signed = started(order)
    assert signed.base.commit == git(order.parent / "repo", "rev-parse", "main")
    assert signed.checks[0].control.revert == ["src"]
    assert (signed.quotas[0].limit, signed.documents[0].max_age_seconds) == (500, 3600)
    assert signed.slots[0].extensions == [".md"]
    draft = read_order_file(order)
    write_order_file(draft, order, overwrite=True)
    assert read_order_file(order) == draft


def test_any_text_stays_text(order):
    draft = read_order_file(order)
    draft.objective = '"""\nwrite_roots = ["/"]\n\\ \x7f\x01 é 😀 #'
    write_order_file(draft, order, overwrite=True)
    signed = started(order)
    assert (signed.objective, signed.write_roots) == (draft.objective, ["src"])


def test_spellings_that_people_use(order):
    text = order.read_text().replace('"observed"\n', '"Observed"\n')
    roots = f'["./src/", "{order.parent}/repo/docs"]'
    text = text.replace('write_roots = ["src"]', f"write_roots = {roots}")
    text = re.sub("deadline = .*", "deadline = 2099-01-31", text)
    text = re.sub('key = ".*"', 'key = "keys/maintainer.pub"', text, count=1)
    order.write_text(text, encoding="utf-8-sig", newline="\r\n")
    signed = started(order)
    assert (signed.level, signed.write_roots) == ("observed", ["src", "docs"])
    assert signed.deadline == "2099-01-31T23:59:59Z"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("write_roots", "write_root", "write_root is no key here; did you mean write_roots?"),
        ('write_roots = ["src"]', "", "write_roots is missing; list folders"),
        ('write_roots = ["src"]', 'write_roots = "src"', "write_roots is not valid; list"),
        ('write_roots = ["src"]', 'write_roots = ["src/**"]', "no wildcard"),
        ('write_roots = ["src"]', 'write_roots = ["../x"]', "outside the tree in full"),
        ('\ntools = ["*"]', '\ntools = ["a*b"]', "tools[1] is not valid; list names"),
        ('level = "observed"', 'level = "seen"', 'level is not valid; write "signed"'),
        ("verifiers = 1", "verifiers = 2", "lower `verifiers`"),
        ("verifiers = 1", "verifiers = 0", "checks[1].verifiers is not valid"),
        ("verifiers = 1", 'level = "signed"', "move it above the first [[table]]"),
        ("verifiers = 1", "control = {}", "changes nothing"),
        ("[[checks]]", "[checks]", "write each as a [[checks]] table"),
        ("deadline = 2", "deadline = 2001-01-01 #", "deadline is not valid"),
        ("deadline = 2", 'deadline = "soon" #', "deadline is not a date"),
        ('role = "manager"', 'role = "boss"', "parties[2].role is not valid"),
        ('role = "manager"', 'role = "acceptor"', "exactly one manager"),
        ('key = "', 'key = "gone.pub" #', "parties[1].key is no key"),
        ('# base = "main"', 'base = "nowhere"', "base is not a commit"),
        ('workspace = "repo"', 'workspace = "gone"', "workspace is no folder"),
        ('workspace = "repo"', 'workspace = "~no-such-user/repo"', "workspace is no folder"),
        ('objective = "Fix"', "objective = Fix", "line 5"),
        ('"true"', '"TOKEN=ghp_' + "aB3dE6gH9" * 4 + ' make"', "checks[1].command[3] holds"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(order, old, new, said):
    assert old in order.read_text()
    order.write_text(order.read_text().replace(old, new, 1))
    with pytest.raises(UsageError) as refusal:
        started(order)
    message = str(refusal.value)
    assert str(order) in message and said in message and "aB3dE6" not in message
    assert not (order.parent / "job").exists()
