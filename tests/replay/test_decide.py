"""What `decide` rules beyond the reach of protocol 0.1: patterns, whole trees, deep delegation."""

import pytest

from owp_verify.replay.grants import Action, Grant, carry_out, decide
from owp_verify.replay.roots import covers, matches


@pytest.mark.parametrize(
    ("root", "inside", "outside"),
    [
        ("src", ["src", "src/a/b"], ["src2", "sr", "a/src", "SRC", "/src"]),
        (".", ["a", ".github/a", ".gitignore"], ["/a", ".git", ".GIT/config"]),
        ("/", ["/", "/a/b"], ["a"]),
    ],
)
def test_root_covers(root, inside, outside):
    assert [path for path in inside + outside if covers([root], path)] == inside


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("read", ["read"], ["rea", "reads", "real", "read*"]),
        ("db.*", ["db.", "db.read", "db.r*"], ["db", "db*", "*", "web.get"]),
    ],
)
def test_pattern_matches(pattern, inside, outside):
    assert [name for name in inside + outside if matches([pattern], name)] == inside


def issuing(name, parent, *, may_delegate=True):
    grant = Grant(
        id=name,
        parent=parent,
        holder="agent",
        tools=["*"],
        read_roots=["."],
        write_roots=[],
        quotas={},
        valid_from="2026-01-01T00:00:00Z",
        expires_at="2026-01-02T00:00:00Z",
        may_delegate=may_delegate,
    )
    return Action(actor="agent", grant=parent, issues=grant)


def after(*actions):
    grants = {}
    for sequence, action in enumerate(actions, 1):
        assert decide(grants, action, sequence).denial is None
        carry_out(grants, action, sequence, "2026-01-01T00:00:00Z", {})
    return grants


def test_only_a_delegable_grant_is_delegated():
    grants = after(issuing("root", None), issuing("leaf", "root", may_delegate=False))
    ruling = decide(grants, issuing("more", "leaf"), 3)
    assert (ruling.denial, ruling.reason) == ("CAPABILITY_DENIED", "the grant may not be delegated")


def test_revocation_reaches_descendants_and_the_first_one_stays_their_cause():
    grants = after(
        issuing("root", None),
        issuing("child", "root"),
        issuing("first", "child"),
        issuing("second", "child"),
        Action(actor="agent", grant="child", revokes="first"),
        Action(actor="agent", grant="root", revokes="child"),
    )
    for name, parents in (("first", [3, 5]), ("second", [4, 6])):
        ruling = decide(grants, Action(actor="agent", grant=name, tool="read"), 7)
        assert (ruling.denial, ruling.parents) == ("CAPABILITY_DENIED", parents)
