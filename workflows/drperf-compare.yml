# Measures a PR, with no server. It runs PR code, so give it no secret, no write permission and no cache.
# drperf-report.yml follows it by its name, and posts the result.
name: Dr. Perf compare

on:
  pull_request:
    types: [opened, reopened, synchronize, edited, labeled]

permissions: {}
cache-mode: none # `permissions` does not cover the Actions cache

env:
  DRPERF_SOURCE: "@SOURCE@"

jobs:
  compare:
    name: compare
    # Adding the label `drperf` measures the present head. A fork's code runs in no other way.
    if: >-
      (github.event.action == 'labeled' && github.event.label.name == 'drperf')
      || (github.event.pull_request.head.repo.full_name == github.repository
        && github.event.action != 'labeled'
        && (github.event.action != 'edited' || github.event.changes.base))
    runs-on: ["@LABELS@"]
    concurrency:
      group: drperf-compare-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    permissions:
      actions: read # to download wheels that are artifacts
      contents: read # to fetch the trees
      pull-requests: read # to find the PRs under this one
    defaults:
      run:
        shell: bash
    steps:
      - name: Install drperf, unless the runner has it
        run: |
          if ! command -v drperf; then
            python3 -m venv --clear "$RUNNER_TEMP/drperf"
            "$RUNNER_TEMP/drperf/bin/pip" install --quiet --no-cache-dir "$DRPERF_SOURCE"
          fi

      - name: Fetch the stack and trunk's config
        env:
          PR: ${{ github.event.pull_request.number }}
          HEAD: ${{ github.event.pull_request.head.sha }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          rm -rf "$RUNNER_TEMP/stack" "$RUNNER_TEMP/results.json" "$RUNNER_TEMP/files"
          "$(command -v drperf || echo "$RUNNER_TEMP/drperf/bin/drperf")" fetch "$PR" "$RUNNER_TEMP/stack" --head "$HEAD"

      # The verdict is the check's to give, so this fails only where there is nothing to report.
      - name: Compare
        timeout-minutes: 330
        env:
          DRPERF_ARTIFACTS: ${{ runner.temp }}/stack/.git/artifacts
        run: |
          cd "$RUNNER_TEMP/stack"
          if git rev-parse --quiet --verify refs/tags/drperf/top; then
            # The device is that of the first required class under `runners` in trunk's config.
            options=(--stack --config drperf.yml --python python3 --out ../files --failing-only)
            if [ -f drperf.device ]; then options+=(--device "$(cat drperf.device)"); fi
            "$(command -v drperf || echo "$RUNNER_TEMP/drperf/bin/drperf")" compare drperf/bottom drperf/top \
              "${options[@]}" --json ../results.json || test -s ../results.json
          fi

      - name: Upload the results
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: drperf-results
          path: ${{ runner.temp }}/results.json
          overwrite: true
          retention-days: 7

      - name: Upload the patches, and the failing cells' scripts, code, traces and profiles
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: drperf-files
          path: ${{ runner.temp }}/files
          if-no-files-found: ignore
          overwrite: true
          retention-days: 7
