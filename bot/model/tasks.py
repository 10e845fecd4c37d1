"""The kinds of task that wait in a repository's queue."""

from typing import Literal

TaskKind = Literal[
    "withdrawals",  # send the checks that take back a pass
    "commands",  # execute `@bot` commands, and send the replies
    "merges",  # follow the workflows that `@bot merge` started
    "branch",  # a branch was pushed
    "trunk",  # sync trunk
    "run",  # an Actions run has ended
    "sweep",  # look for what missed webhooks would have reported
    "pull",  # sync a PR's stack
    "verdicts",  # send the checks that have a new outcome
    "queue",  # sync the merge queue
    "bisect",  # order, queue and conclude bisections
    "jobs",  # start, poll and cancel jobs
    "comments",  # send comments and progress
    "later",  # at a set time, sync a PR, resume "bisect", or with no subject sync the merge queue
    "prune",  # delete old rows
]
"""Of the tasks that are due, the earlier kind goes first. `bot.tasks.dispatch` has each kind's handler."""
