"""The counters behind `/metrics`."""

from prometheus_client import Counter, Histogram

WEBHOOKS = Counter("drperf_webhooks", "Webhooks received", ["status"])
REQUESTS = Counter("drperf_github_requests", "Requests to GitHub", ["method", "status"])
DEFERRED = Counter("drperf_github_requests_deferred", "Requests put off to stay within GitHub's limits")
TASKS = Histogram("drperf_task_seconds", "Time spent on inbox entries", ["kind"])
ERRORS = Counter("drperf_task_errors", "Inbox entries that failed and will be tried again", ["kind"])
JOBS = Counter("drperf_jobs_ended", "Jobs that ended", ["runner", "state"])
PROOF_MISSES = Counter("drperf_proof_misses", "Regressions on trunk in cells that were proved the same program")
COMMANDS = Counter("drperf_commands", "Comments with commands", ["result"])
