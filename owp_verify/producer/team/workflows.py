"""The GitHub workflows that `owp-bundle init` writes."""

UNSET_ACTION = "OWNER/owp-verify@COMMIT"
GATE_PATH = ".github/workflows/owp-gate.yml"
RERUN_PATH = ".github/workflows/owp-rerun.yml"

_GATE = """\
# Fails unless the evidence branch shows that a change was authorized, tested and accepted.
# It runs none of the pull request's code. Add no step that does.
name: owp-gate
run-name: owp-gate ${{ github.event.number }}
on:
  pull_request_target:
    types: [opened, synchronize, reopened, edited]
  merge_group:
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/owp-verify@COMMIT
"""

RERUN = """\
# A push to the evidence branch starts no workflow. So this one runs the gate of each open pull
# request again if an acceptance, a rejection or a withdrawal may have arrived since it last ran.
name: owp-rerun
on:
  issue_comment:
    types: [created]
  schedule:
    - cron: "23 * * * *"
  workflow_dispatch:
permissions:
  actions: write
  contents: read
  pull-requests: read
concurrency: owp-rerun
jobs:
  rerun:
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - shell: bash
        run: |
          pushed=$(gh api "repos/$GH_REPO/activity?ref=refs/heads/owp/evidence&per_page=1" \\
            --jq '.[0].timestamp // ""')
          open=$(gh pr list --limit 1000 --json number --jq '[.[] | "owp-gate \\(.number)"]')
          runs=$(gh run list --workflow owp-gate.yml --limit 1000 \\
            --json databaseId,displayTitle,startedAt,status)
          jq --argjson open "$open" --arg pushed "$pushed" '
            group_by(.displayTitle)[] | max_by(.databaseId)
            | select((.displayTitle | IN($open[])) and .status == "completed")
            | select(.startedAt <= $pushed) | .databaseId' <<< "$runs" |
            xargs --no-run-if-empty --max-args=1 gh run rerun
"""


def gate_workflow(action: str = UNSET_ACTION) -> str:
    """The workflow that runs the gate. `action` is where the team keeps this project."""
    return _GATE.replace(UNSET_ACTION, action)
