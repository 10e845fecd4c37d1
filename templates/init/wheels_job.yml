  # Waits on one of GitHub's runners, so that no GPU is held meanwhile.
  wheels:
    name: wait for CI to build the wheels
@CONDITION@    runs-on: ubuntu-latest
    concurrency:
      group: drperf-wheels-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    permissions:
      actions: read # to find wheels that are artifacts
      contents: read # to work out the trees
      pull-requests: read # to find the PRs under this one
    steps:
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.12"

      - name: Install drperf, unless the runner has it
        run: command -v drperf || python -m pip install --quiet "$DRPERF_SOURCE"

      - name: Wait
        env:
          PR: ${{ github.event.pull_request.number }}
          HEAD: ${{ github.event.pull_request.head.sha }}
          GITHUB_TOKEN: ${{ github.token }}
        run: drperf fetch "$PR" "$RUNNER_TEMP/waiting" --head "$HEAD" --only-wait

