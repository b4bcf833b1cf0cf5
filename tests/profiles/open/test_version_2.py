"""`owp-open/2`, on bundles from a writer that was made from SPEC.md alone."""

import io
import json
from random import Random

import pytest

import owp_verify
from fixtures.builder import shapes
from fixtures.builder.open_job_v2 import CHECK, PROFILE, Job, bundle_of
from fixtures.builder.signing import Key
from tests.support.open_v2_cases import (
    HONEST,
    LIES,
    MANY,
    README,
    Story,
    done,
    nested,
    superseding,
    with_tree,
)

STORIES = HONEST | LIES
PEOPLE = {
    "maintainer": ["maintainer", "maintainer-laptop"],
    "acceptor": ["acceptor", "acceptor-laptop"],
    "acceptor-2": ["acceptor-2"],
}


@pytest.fixture
def verifier(tmp_path):
    """Makes the function that verifies a story's bundles, with its key or its trust file."""

    def make(story, job):
        trust = {"keys": [(story.trusts or job.key("maintainer")).id]}
        if story.policy is not None:
            people = [(name, keys, ["maintainer", "acceptor"]) for name, keys in PEOPLE.items()]
            if story.listed_verifier:
                people.append(("CI", [story.listed_verifier], ["verifier"]))
            tables = (
                f'[[people]]\nname = "{name}"\nroles = {json.dumps(roles)}\n'
                f"keys = {json.dumps([Key(key).text for key in keys])}\n"
                for name, keys, roles in people
            )
            path = tmp_path / "trust.toml"
            path.write_text(f'{"".join(tables)}[policy]\nchecks = [["pytest"]]\n{story.policy}\n')
            trust = {"trust": path}
        return lambda bundle, jobs=1, **options: owp_verify.verify(
            io.BytesIO(bundle), jobs=jobs, **trust, **options
        )

    return make


def actors(report):
    return {finding.actor for finding in report.findings} - {None}


def shown(report):
    return [(finding.code, finding.message) for finding in report.findings]


def assert_monotone(verify, parts, withheld):
    whole = verify(bundle_of(parts))
    for absent in withheld:
        report = verify(bundle_of(parts, absent))
        context = [part.name for part in absent], shown(report)
        assert report.verdict != "VERIFIED", context
        for claim, verdict in report.claims.items():
            assert verdict in ("UNKNOWN", whole.claims[claim]), context
        assert actors(report) <= actors(whole), context


@pytest.mark.parametrize("name", STORIES)
def test_verdict_and_blame(name, verifier):
    story = STORIES[name]
    job = story.job()
    report = verifier(story, job)(bundle_of(story.carrier(job.parts())))
    assert report.verdict == story.verdict, shown(report)
    assert story.code is None or story.code in dict(shown(report)), shown(report)
    assert actors(report) == ({job.key(story.blames).id} if story.blames else set()), shown(report)


@pytest.mark.parametrize("name", STORIES)
def test_withholding_one_part_leads_only_to_unknown(name, verifier):
    story = STORIES[name]
    job = story.job()
    parts = story.carrier(job.parts())
    assert_monotone(verifier(story, job), parts, [[part] for part in parts])


def test_a_few_trees_that_describe_endless_files_are_past_a_limit(verifier):
    job = with_tree(nested(60, "ab"))
    report = verifier(Story(Job), job)(job.bundle(), limits=owp_verify.Limits(members=1000))
    assert (report.verdict, list(dict(shown(report)))) == ("UNKNOWN", ["limit-exceeded"])


@pytest.mark.parametrize("limit", [{"json_values": 3000}, {"part_bytes": 100_000}])
def test_limits_apply_to_the_proofs_of_all_rounds_together(limit, verifier):
    job = done(files={f"src/{number}": b"" for number in range(1000)})
    verify, limits = verifier(Story(Job), job), owp_verify.Limits(**limit)
    assert verify(job.bundle(), limits=limits).verdict == "VERIFIED"
    job.order().work({}).finish()
    assert verify(job.bundle()).verdict == "VERIFIED"
    assert "limit-exceeded" in dict(shown(verify(job.bundle(), limits=limits)))


def random_job(random):
    """Rounds with random checkpoints, slips, overrides, results, decisions and thresholds."""
    job = None
    for number in range(random.randint(1, 3)):
        order = {
            "names": MANY,
            "acceptances": random.randint(1, 2),
            "checks": [CHECK | {"verifiers": random.choice([1, 1, 2])}],
            "target": "main",
        }
        overrides = random.sample(["history-open", "change-outside-roots", "outside-roots"], 2)
        job = job.order(link={"overrides": overrides}, **order) if job else Job(**order)
        job.work({f"src/{random.randrange(2)}": b""})
        steps = [
            lambda job: job.edit(README),
            lambda job: job.call("README.md", "imported").imported(),
            lambda job: job.call("README.md"),
            lambda job, number=number: job.rebase({"NEWS": bytes(number)}),
            lambda job: job.check(1),
        ]
        for step in steps:
            if random.random() < 0.12:
                step(job)
            if random.random() < 0.3:
                job.checkpoint()
        if random.random() < 0.1:
            continue
        job.check().close()
        for good, bad, names in (
            (Job.result, lambda job, by: job.result(1, by=by), ["verifier-2"]),
            (Job.accept, random.choice([Job.reject, Job.withdraw]), ["acceptor", "acceptor-2"]),
        ):
            for by in names:
                if random.random() < 0.3:
                    bad(job, by)
                if random.random() < 0.9:
                    superseding(job, good, by=by)
    return job


def test_random_jobs_are_monotone_and_ignore_member_order_and_cores(verifier):
    verdicts = set()
    for seed in range(40):
        random = Random(seed)
        job = random_job(random)
        verify = verifier(Story(Job, policy=random.choice([None, "acceptances = 2"])), job)
        parts = job.parts()
        sizes = (1, 1, 2, random.randint(1, len(parts)))
        subsets = [random.sample(parts, size) for size in sizes]
        assert_monotone(verify, parts, subsets)
        members = list(shapes.members(parts, profile=PROFILE).items())
        random.shuffle(members)
        report = verify(bundle_of(parts))
        assert verify(shapes.tar(dict(members)), jobs=2) == report, seed
        verdicts.add(report.verdict)
    assert verdicts == {"VERIFIED", "UNKNOWN", "REFUTED"}


def mutated(content, random):
    start = random.randrange(len(content))
    end = start + random.choice([0, 1, 1, 8, len(content)])
    changed = content[:start] + random.choice([b"", b"0", b'"', b"\n", b"\xff"]) + content[end:]
    return mutated(content, random) if changed.rstrip(b"\n") == content.rstrip(b"\n") else changed


def test_changed_bytes_give_a_finding_and_blame_nobody(verifier):
    story = HONEST["a rejection superseded in the next round"]
    job, random = story.job().result().carry_files(), Random(0)
    verify, parts = verifier(story, job), job.parts()
    members = shapes.members(parts, profile=PROFILE)
    pinned = shapes.bundle_id(members)
    for _ in range(150):
        name, position = random.choice(list(members)), random.randrange(len(parts))
        relisted = parts.copy()
        relisted[position] = parts[position]._replace(
            content=mutated(parts[position].content, random)
        )
        for report in (
            verify(shapes.tar(members | {name: mutated(members[name], random)}), bundle_id=pinned),
            verify(bundle_of(relisted)),
        ):
            assert report.verdict != "VERIFIED"
            assert report.findings
            assert not actors(report), shown(report)


def test_a_carrier_who_rearranges_parts_blames_nobody(verifier):
    random = Random(0)
    for story in random.choices(list(HONEST.values()), k=60):
        job = story.job()
        parts = job.parts()
        moved = parts.pop(random.randrange(len(parts)))
        role = random.choice([moved.role, random.choice(parts).role])
        for _ in range(random.randrange(3)):
            parts.insert(random.randint(0, len(parts)), moved._replace(role=role))
        report = verifier(story, job)(bundle_of(parts))
        # Without the order that overrides it, an earlier round's own violation shows again.
        if not any(round.order["previous"]["overrides"] for round in job.rounds[1:]):
            assert not actors(report), shown(report)
