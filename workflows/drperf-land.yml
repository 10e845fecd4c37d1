# Gates a ghstack stack again, and lands exactly the gated commits. `merge` dispatches it. It runs no PR code.
name: Dr. Perf land
run-name: "Dr. Perf land #${{ inputs.pr }} ${{ inputs.id }}"

on:
  workflow_dispatch:
    inputs:
      pr:
        description: The top PR's number
        required: true
      commits:
        description: The gated orig commits, bottom first, separated by spaces. Empty takes the present ones.
        required: false
      id:
        description: Names this run, so that the server finds it
        required: false

permissions: {}

concurrency:
  group: drperf-land-${{ inputs.pr }}

env:
  DRPERF_SOURCE: "@SOURCE@"

jobs:
  land:
    name: land
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # Keep DRPERF_LAND_TOKEN in this environment and limit that to trunk, or a workflow on any branch can read it.
    environment: drperf-land
    permissions:
      actions: read # to tell one workflow's jobs from another's
      checks: read # for the gate
      contents: read # for the gate
      pull-requests: read # for the gate
      statuses: read # for the gate
    steps:
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"

      - name: Install drperf, unless the runner has it
        run: command -v drperf || python -m pip install --quiet "$DRPERF_SOURCE"

      - name: Gate and land
        env:
          PR: ${{ inputs.pr }}
          COMMITS: ${{ inputs.commits }}
          GITHUB_TOKEN: ${{ github.token }}
          # `ghstack land` reads trunk's protection, which GITHUB_TOKEN may not.
          DRPERF_LAND_TOKEN: ${{ secrets.DRPERF_LAND_TOKEN }}
        run: drperf land --commits "$COMMITS" -- "$PR"
