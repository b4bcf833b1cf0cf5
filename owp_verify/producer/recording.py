"""Recording a job from Python, from its keys to its bundle. docs/recording.md shows how."""

from owp_verify.producer.job import Answer, Job
from owp_verify.producer.job.key_folder import adopt_key, make_keys
from owp_verify.producer.job.private_keys import load_signer
from owp_verify.producer.orders import OrderDraft, draft_order, read_order_file, write_order_file
from owp_verify.producer.packing.pack import write_bundle
from owp_verify.producer.steps.checks import CheckOptions, CheckRun, check_tree, run_checks
from owp_verify.producer.steps.close import Closing, RoundFacts, close_job
from owp_verify.producer.steps.decision import (
    accept_job,
    receive_decision,
    reject_job,
    withdraw_acceptance,
)
from owp_verify.producer.steps.own_records import sign_decision, sign_withdrawal
from owp_verify.producer.steps.reviewing import Review, review
from owp_verify.producer.steps.start import (
    RoundOptions,
    relocate_job,
    sign_order,
    start_job,
    start_round,
    start_signed,
)
from owp_verify.producer.steps.status import Status, job_status

__all__ = [
    "Answer",
    "CheckOptions",
    "CheckRun",
    "Closing",
    "Job",
    "OrderDraft",
    "Review",
    "RoundFacts",
    "RoundOptions",
    "Status",
    "accept_job",
    "adopt_key",
    "check_tree",
    "close_job",
    "draft_order",
    "job_status",
    "load_signer",
    "make_keys",
    "read_order_file",
    "receive_decision",
    "reject_job",
    "relocate_job",
    "review",
    "run_checks",
    "sign_decision",
    "sign_order",
    "sign_withdrawal",
    "start_job",
    "start_round",
    "start_signed",
    "withdraw_acceptance",
    "write_bundle",
    "write_order_file",
]
