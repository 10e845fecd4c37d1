# Dr. Perf's server dispatches this. It runs PR code, so give it no secret, no write permission and no cache.
name: Dr. Perf benchmark
run-name: Dr. Perf benchmark ${{ inputs.id }}

on:
  workflow_dispatch:
    inputs:
      id:
        description: Names this run, so that the server finds it
        required: true
      labels:
        description: The runner class's labels, as a JSON list
        required: true
      commits:
        description: The commits to fetch, separated by spaces
        required: true
      shards:
        description: The shards' names, as a JSON list
        required: true
      jobs:
        description: Each shard's packed job, as a JSON object
        required: true
      minutes:
        description: How long a shard may take
        required: true

permissions: {}
cache-mode: none # `permissions` does not cover the Actions cache

env:
  DRPERF_SOURCE: "@SOURCE@"

jobs:
  measure:
    # The server finds a shard's job and artifact by these names.
    name: ${{ matrix.shard }}
    runs-on: ${{ fromJSON(inputs.labels) }}
    timeout-minutes: ${{ fromJSON(inputs.minutes) }}
    permissions:
      actions: read # to download wheels that are artifacts
      contents: read # to fetch the commits
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(inputs.shards) }}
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

      # The token reaches git through this step's environment alone, and is never written to disk.
      - name: Fetch the trees
        env:
          COMMITS: ${{ inputs.commits }}
          JOB: ${{ fromJSON(inputs.jobs)[matrix.shard] }}
          TOKEN: ${{ github.token }}
        run: |
          rm -rf "$RUNNER_TEMP/trees.git" "$RUNNER_TEMP/rounds" "$RUNNER_TEMP/files"
          git init --quiet --bare "$RUNNER_TEMP/trees.git"
          basic=$(printf 'x-access-token:%s' "$TOKEN" | base64 | tr -d '\n')
          export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_VALUE_0="Authorization: Basic $basic"
          read -ra commits <<< "$COMMITS"
          cd "$RUNNER_TEMP/trees.git"
          git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          git fetch --quiet --no-tags --depth=1 origin "${commits[@]}"
          # An overlay or a wheel is found by commit, so it needs recent history, though none of its files.
          wanted=$(python3 -I - <<'END'
          import base64, json, os, zlib
          asked = json.loads(zlib.decompress(base64.b64decode(os.environ["JOB"])))["comparison"]
          cases = asked["cases"] + [case for pair in asked.get("pairs", []) for case in pair.get("added", [])]
          environments = [case.get("environment", {}) for case in cases]
          print(*{each.get("commit", "HEAD") for each in environments if each.get("strategy") in ("overlay", "wheel")})
          END
          )
          if [ -n "$wanted" ]; then
            history=(git fetch --quiet --no-tags --filter=blob:none --depth=2000 -- origin)
            "${history[@]}" HEAD:refs/heads/trunk "${commits[@]}"
            for built in $wanted; do
              [ "$built" = HEAD ] || "${history[@]}" "$built" || echo "The overlay's commit could not be fetched."
            done
          fi

      - name: Download the wheels that are artifacts
        env:
          JOB: ${{ fromJSON(inputs.jobs)[matrix.shard] }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          cd "$RUNNER_TEMP"
          rm -rf artifacts
          printf '%s' "$JOB" > job
          "$(command -v drperf || echo drperf/bin/drperf)" artifacts job --repository trees.git --out artifacts

      - name: Measure
        env:
          DRPERF_ARTIFACTS: ${{ runner.temp }}/artifacts
        run: |
          cd "$RUNNER_TEMP"
          exec "$(command -v drperf || echo drperf/bin/drperf)" measure job --repository trees.git --out rounds --files files

      - name: Upload the rounds, even those of a failed job
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: ${{ matrix.shard }}
          path: ${{ runner.temp }}/rounds
          overwrite: true
          retention-days: 7

      - name: Upload the patches, and the failing cells' scripts, code, traces and profiles
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: files-of-${{ matrix.shard }}
          path: ${{ runner.temp }}/files
          if-no-files-found: ignore
          overwrite: true
          retention-days: 7
