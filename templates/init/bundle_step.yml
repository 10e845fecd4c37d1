      - name: Download the repository's copy of drperf
        shell: bash
        env:
          TOKEN: ${{ github.token }}
        run: |
          mkdir -p .github
          python3 -I - <<'END'
          import os, pathlib, urllib.request
          url = "{GITHUB_API_URL}/repos/{GITHUB_REPOSITORY}/contents/{DRPERF_SOURCE}?ref={GITHUB_SHA}".format_map(os.environ)
          request = urllib.request.Request(url, headers={"Accept": "application/vnd.github.raw+json"})
          request.add_unredirected_header("Authorization", "Bearer " + os.environ["TOKEN"])
          pathlib.Path(os.environ["DRPERF_SOURCE"]).write_bytes(urllib.request.urlopen(request, timeout=120).read())
          END

