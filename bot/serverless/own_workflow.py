"""Finds a PR that edits the workflow which measures it. GitHub runs the PR's copy, which can upload any results."""

from fnmatch import fnmatchcase

from drperf.bot.install.files import BUNDLES, MANIFEST_PATH, WORKFLOWS
from drperf.bot.model.stack import StackEntry, Trunk
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.config import CONFIG_PATH

_SET_UP = (f"{WORKFLOWS}/*", BUNDLES, CONFIG_PATH, MANIFEST_PATH)


def edited_workflow(mirror: Mirror, trunk: Trunk, top: StackEntry, workflow: str) -> str | None:
    """Return the file of `workflow` that the stack up to `top` edits, if it changes measured code too.

    A PR of set-up files alone has no slowdown to hide, and must be able to pass: it is how drperf is upgraded.
    """
    if top.merge_base is None:
        return None
    changed = mirror.changed_paths(top.merge_base.tree, top.head.tree)
    code = [path for path in changed if not any(fnmatchcase(path, pattern) for pattern in _SET_UP)]
    if not (code and trunk.is_measured(code)):
        return None
    unlike_trunk = set(mirror.changed_paths(trunk.commit, top.head.tree))
    # GitHub may write a run's workflow as PATH@REF.
    own = (path for path in changed if f"{workflow}@".startswith(f"{path}@") or fnmatchcase(path, BUNDLES))
    return next((path for path in own if path in unlike_trunk), None)
