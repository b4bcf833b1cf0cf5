name: owp-verify
description: Fail unless signed evidence shows that the code under review was authorized, tested and accepted.
branding:
  icon: check-square
  color: green

inputs:
  bundle:
    description: >-
      A bundle file, or a folder to which the pull request adds exactly one NAME.owp.tar.
      With a policy in the trust file, the evidence branch is read too.
    default: .owp
  trust:
    description: >-
      The trust file, read from the default branch and never from the pull request.
      Without `keys`, the default is .github/owp/trust.toml.
    default: ""
  keys:
    description: Public keys or key ids that you trust, one `[ROLE=]KEY` a line.
    default: ""
  compare:
    description: >-
      `head`: the bundle must deliver the pull request's files.
      `merge`: it must deliver the result of the merge.
    default: head
  require:
    description: The claims required, of intact, authorized, tested and accepted. The default is all.
    default: ""
  work-order:
    description: The digest that the work order must have.
    default: ""
  reports:
    description: Reports to write besides the job summary, one `FORMAT=FILE` a line.
    default: ""
  token:
    description: For fetching the repository. It needs to read its contents, and no more.
    default: ${{ github.token }}

outputs:
  verdict:
    description: VERIFIED, EXEMPT, UNKNOWN or REFUTED; empty if the check could not run.
    value: ${{ steps.gate.outputs.verdict }}
  bundle-id:
    description: The id of the bundle that was judged; empty if there was none.
    value: ${{ steps.gate.outputs.bundle-id }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.15"
        update-environment: false

    # With -I and outside the workspace, no file of the pull request can be imported.
    # The project itself runs from the action's folder, so nothing unpinned is needed to build it.
    - id: install
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv --clear "$RUNNER_TEMP/owp-verify"
        "$RUNNER_TEMP/owp-verify/bin/python" -I -m pip install --quiet --only-binary :all: \
          --require-hashes --requirement "$GITHUB_ACTION_PATH/action-requirements.txt"
        echo "$GITHUB_ACTION_PATH" > "$RUNNER_TEMP/owp-verify/lib/python3.15/site-packages/owp.pth"

    - id: gate
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        OWP_BUNDLE: ${{ inputs.bundle }}
        OWP_TRUST: ${{ inputs.trust }}
        OWP_KEYS: ${{ inputs.keys }}
        OWP_COMPARE: ${{ inputs.compare }}
        OWP_REQUIRE: ${{ inputs.require }}
        OWP_WORK_ORDER: ${{ inputs.work-order }}
        OWP_REPORTS: ${{ inputs.reports }}
        OWP_TOKEN: ${{ inputs.token }}
      run: |
        "$RUNNER_TEMP/owp-verify/bin/python" -I -m owp_verify.cli.github_action
