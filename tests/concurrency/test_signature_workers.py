import multiprocessing
import random
import threading

import pytest

from bundle_format.signatures.signing import SignatureCheck, Signer
from owp_verify.concurrency.signatures import checked_ahead

SIGNER = Signer(bytes(32))


def batches_of(truths):
    for number, batch in enumerate(truths):
        signed = SIGNER.signature(b"%d" % number) + b"%d" % number
        checks = [SignatureCheck(signed + b"!" * (not true), SIGNER.public_key) for true in batch]
        yield checks, checks


@pytest.mark.parametrize(
    ("cores", "may_fork", "count"),
    [
        *((cores, False, count) for cores in (1, 3) for count in (0, 3, 4, 25)),
        *((3, True, count) for count in (0, 3)),
        *(pytest.param(3, True, count, marks=pytest.mark.forks) for count in (4, 25)),
    ],
)
def test_each_check_gets_its_own_answer_in_order(cores, may_fork, count):
    chance = random.Random(count)
    truths = [[chance.random() < 0.5 for _ in range(chance.randrange(12))] for _ in range(count)]
    answers = []
    for checks in checked_ahead(batches_of(truths), cores, may_fork):
        workers_ran = cores > 1 and count >= 4
        answers.append([check.result if workers_ran else check.is_valid() for check in checks])
    assert answers == truths


@pytest.mark.parametrize("may_fork", [False, pytest.param(True, marks=pytest.mark.forks)])
def test_stopping_early_reads_little_ahead_and_leaves_no_worker(may_fork):
    before = (threading.active_count(), set(multiprocessing.active_children()))
    batches = batches_of([[True]] * 100)
    checked = checked_ahead(batches, 2, may_fork)
    next(checked)
    checked.close()
    assert len(list(batches)) > 90
    assert (threading.active_count(), set(multiprocessing.active_children())) == before
