"""A program that runs a client confined and recorded, and writes down the recorder's summary.

Arguments: the job folder, the key folder, the summary's file, and the client's command.
"""

import json
import os
import sys
from pathlib import Path

from owp_verify.producer import recording
from owp_verify.producer.confinement import choose_mechanism, confine_agent
from owp_verify.producer.live.adapters import adapter_for
from owp_verify.producer.live.recorder import Recorder


def main(folder, keys, output, *command):
    adapter, hidden = adapter_for(command), [Path(folder), Path(keys)]
    state = adapter.client_state(command, os.environ)
    mechanism = choose_mechanism(unconfined="OWP_TEST_UNCONFINED" in os.environ)
    with (
        recording.Job(folder, recording.load_signer(Path(keys, "sidecar.key"))) as job,
        confine_agent(mechanism, Path(job.workspace), state, hidden=hidden) as box,
        Recorder(job, adapter, command, box) as recorder,
    ):
        code = recorder.run()
        Path(output).write_text(json.dumps(recorder.finish()._asdict()))
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
