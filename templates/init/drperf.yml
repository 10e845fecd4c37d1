# What Dr. Perf measures, and how it judges. Trunk's version of this file is the one that counts.
cases:
  - name: example
    model: benchmarks/drperf_example.py:model
    inputs: benchmarks/drperf_example.py:inputs
    sizes: {batch: 64}
  # - suite: huggingface
  #   only: [BertForMaskedLM]

modes: [backed, unbacked]
backend: inductor
thresholds: {latency: 3%, gap: 3%, compile_time: 15%, memory: 10%}

# The App whose check `drperf gate` believes.
app: {{ app|tojson }}

# Only PRs that touch these paths are measured.
# auto:
#   paths: [src/, benchmarks/]

{% if labels %}
runners:
  - name: fleet
    kind: actions
    labels: {{ labels }}
    device: {{ device }}    # cuda or cpu. A runner that cannot use it gives no result.
{% if server %}
    shards: 2
{% endif %}
{% else %}
{% if device %}
runners:
  - {name: local, device: {{ device }}}
{% endif %}
# Jobs run on the server's own machine. For self-hosted GitHub Actions runners:
# runners:
#   - {name: h100, kind: actions, labels: [self-hosted, h100], device: cuda, shards: 4}
{% endif %}

# Landing ghstack stacks with drperf-land.yml. It needs the secret DRPERF_LAND_TOKEN.
merge: {enabled: false, approvals: 1}
