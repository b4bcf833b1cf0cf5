import json
import re
import subprocess
import sys
import tomllib
from importlib import resources
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from owp_verify import UsageError
from owp_verify.producer.job.key_folder import adopt_key
from owp_verify.producer.orders.mistakes import ORDER_FORMAT
from owp_verify.producer.recording import (
    draft_order,
    make_keys,
    read_order_file,
    start_job,
    write_order_file,
)
from owp_verify.trust.trust_file import TRUST_FILE_FORMAT, read_trust_file
from tests.support.recording import git, new_job, new_repository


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
    text = text.replace('name = "manager"', 'name = ""').replace('"sidecar"', '" Sidecar"', 1)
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
        ("write_roots", "write_root", "write_root is an unknown key; did you mean write_roots?"),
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
        ('key = "', 'key = "gone.pub" #', "parties[1].key is not a usable key"),
        ('# base = "main"', 'base = "nowhere"', "base is not a commit"),
        ('workspace = "repo"', 'workspace = "gone"', "workspace is not a folder"),
        ('workspace = "repo"', 'workspace = "~no-such-user/repo"', "workspace is not a folder"),
        ('objective = "Fix"', "objective = Fix", "line 6"),
        ('"true"', '"TOKEN=ghp_' + "aB3dE6gH9" * 4 + ' make"', "checks[1].command holds"),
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


def keys_of_mistakes(read, path):
    with pytest.raises(UsageError) as refusal:
        read(path)
    assert all(line in str(refusal.value) for line in refusal.value.lines)
    return sorted(line.removeprefix(f"{path}: ").split()[0] for line in refusal.value.lines)


def test_all_mistakes_of_a_work_order_come_at_once(order):
    text = order.read_text()
    for old, new in {
        'objective = "Fix"': 'objective = " "',
        "deadline = 2": "deadline = 2099-01-31T12:00:00 #",
        'write_roots = ["src"]': 'write_roots = ["src", "docs/*"]',
        'key = "': 'key = "gone.pub" #',
        "command =": "comand =",
        "verifiers = 1": 'verifiers = 1.0\ncontrol = { replace = [{ path = "/a" }] }',
    }.items():
        text = text.replace(old, new, 1)
    order.write_text(text)
    assert keys_of_mistakes(started, order) == [
        "checks[1].comand",
        "checks[1].command",
        "checks[1].control.replace[1].content",
        "checks[1].control.replace[1].path",
        "checks[1].verifiers",
        "deadline",
        "objective",
        "parties[1].key",
        "write_roots[2]",
    ]


def test_all_mistakes_of_a_trust_file_come_at_once(tmp_path):
    (path := tmp_path / "trust.toml").write_text(
        'at = 5\n[[keys]]\nkey = "gone.pub"\nvalid_from = 2026-02-01\nvalid_until = 2026-01-01\n'
        '[[keys]]\nrole = "boss"\nrevoked = true\n'
        '[[authorities]]\nroot = "trust.toml"\nvalid_until = "soon"\n'
    )
    assert keys_of_mistakes(read_trust_file, path) == [
        "at",
        "authorities[1].root",
        "authorities[1].valid_until",
        "keys[1].key",
        "keys[1].role",
        "keys[1].valid_from",
        "keys[2].key",
        "keys[2].revoked",
        "keys[2].role",
    ]


def test_an_authority_has_a_period(authority, save):
    entry = f'root = "{authority.root}"\nvalid_from = 2026-01-01\nvalid_until = "2026-06-30"'
    [read] = read_trust_file(save(f"[[authorities]]\n{entry}")).authorities
    assert (read.valid_from, read.valid_until) == ("2026-01-01T00:00:00Z", "2026-06-30T23:59:59Z")


def test_a_valid_trust_file_is_read_without_jsonschema(order):
    code = (
        "import sys; from owp_verify.trust.trust_file import read_trust_file as read; "
        "assert read(sys.argv[1]).keys and 'jsonschema' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, order.parent / "keys/trust.toml"], check=True)


def test_the_published_schemas_are_current_and_take_our_own_files(order):
    folder = resources.files("bundle_format") / "schemas"
    for form, path in (
        (ORDER_FORMAT, order),
        (TRUST_FILE_FORMAT, order.parent / "keys/trust.toml"),
    ):
        schema = json.loads((folder / f"{form.title}.json").read_bytes())
        assert schema == form.schema(), "run `python -m fixtures.builder schemas`"
        Draft202012Validator.check_schema(schema)
        content = json.loads(json.dumps(tomllib.loads(path.read_text()), default=str))
        Draft202012Validator(schema).validate(content)
    named = order.read_text().splitlines()[0].removeprefix("#:schema ")
    assert Path.from_uri(named).samefile(folder / "work-order-file.json")


def test_a_false_alarm_can_stay_in_one_key(tmp_path, run_bundle):
    made = new_job(tmp_path)
    made.job, command = tmp_path / "second", "TOKEN=ghp_" + "aB3dE6gH9" * 4 + " true"

    def order(objective, *more):
        arguments = ["order", "repo", "--objective", objective, "--check", command, *more]
        return run_bundle(*arguments, cwd=tmp_path, env=made.env)

    assert "--allow-secret 'checks[1].command'" in order("Fix").stderr
    assert "objective holds" in order(command, "--allow-secret", "checks[1].command").stderr
    assert order("Fix", "--allow-secret", "checks[1].command").returncode == 0
    with start_job(tmp_path / "work-order.toml", made.job, made.keys):
        pass
    assert made.verify().verdict == "VERIFIED"


def test_a_public_key_may_start_like_a_token(tmp_path):
    key = "hf_GHrEXR3ZQw8yI8UQK6XreHPOqbfIWnx1Dfz3TLTo"
    (tmp_path / "acceptor.pub").write_text(key)
    adopt_key(tmp_path / "keys", "acceptor", tmp_path / "acceptor.pub")
    with new_job(tmp_path).open() as job:
        assert key in [party.public_key for party in job.order.parties]
