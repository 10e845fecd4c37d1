# Posts the comment and the check for drperf-compare.yml. GitHub runs trunk's copy of this file, and it runs no PR code.
name: Dr. Perf report

on: # zizmor: ignore[dangerous-triggers] The artifact is read only as data, and is judged again.
  workflow_run:
    workflows: [Dr. Perf compare]
    types: [completed]

permissions: {}

env:
  DRPERF_SOURCE: "@SOURCE@"

jobs:
  report:
    name: report
    # A fork's skipped run, and a run that GitHub holds, are reported to say that they wait for approval.
    if: >-
      github.event.workflow_run.event == 'pull_request'
      && github.event.workflow_run.conclusion != 'cancelled'
      && (github.event.workflow_run.conclusion != 'skipped'
        || github.event.workflow_run.head_repository.full_name != github.repository)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    concurrency:
      group: drperf-report-${{ github.event.workflow_run.head_sha }}-${{ github.event.workflow_run.conclusion }}
    permissions:
      actions: read # to download the results
      checks: write # for the check
      contents: read # to work out the trees and the policy
      pull-requests: write # for the comment
      statuses: write # for the check's copy, which a later run cannot hide
    steps:
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"

      - name: Install drperf, unless the runner has it
        run: command -v drperf || python -m pip install --quiet "$DRPERF_SOURCE"

      - name: Download the results, if there are any
        continue-on-error: true
        uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: drperf-results
          path: ${{ runner.temp }}/untrusted
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}

      - name: Judge and report
        env:
          HEAD: ${{ github.event.workflow_run.head_sha }}
          RUN: ${{ github.event.workflow_run.html_url }}
          WORKFLOW: ${{ github.event.workflow_run.path }}
          STARTED_BY: >-
            ${{ github.event.workflow_run.conclusion != 'skipped' && github.event.workflow_run.conclusion != 'action_required'
            && github.event.workflow_run.actor.login || '' }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          drperf report "$RUNNER_TEMP/untrusted/results.json" --head "$HEAD" --run-url "$RUN" --started-by "$STARTED_BY" \
            --workflow "$WORKFLOW" --exit-zero
