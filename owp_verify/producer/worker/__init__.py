"""Handing one piece of work to a worker: a call, the documents in its slots, and its outcome.

gate = Gate(job, keys="keys")
prepare(gate, "task", "Summarise the design", {"specs": ["docs/design.md"]})
...  # the worker writes task/output/result.json
accept(job, "task").state  # "succeeded", "failed" or "blocked"
"""

from owp_verify.producer.live.admission import Admission as Gate
from owp_verify.producer.worker.accepting import accept
from owp_verify.producer.worker.handover import Handover, handovers, inspect
from owp_verify.producer.worker.preparing import Denied, prepare

__all__ = ["Denied", "Gate", "Handover", "accept", "handovers", "inspect", "prepare"]
