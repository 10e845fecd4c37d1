"""Prepares a stack's commits for `drperf compare --stack`, which then needs no token."""

from drperf.bot.serverless.stack import ServerlessStack
from drperf.bot.stacks.mirror import Mirror
from drperf.perf.config.document import write_document
from drperf.perf.sameness.kept import REUSE_SETTING

BOTTOM, TOP, POLICY, DEVICE = "drperf/bottom", "drperf/top", "drperf.yml", "drperf.device"
_IDENTITY = {f"GIT_{role}_{field}": "drperf" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}


def lay_out(subject: ServerlessStack, mirror: Mirror) -> None:
    """Commit the stack's trees in one line, from tag `BOTTOM` to tag `TOP`, in a mirror that is a folder's `.git`.

    If the stack merges cleanly onto its target's tip, those are the merged trees. The folder also gets the policy,
    and the device if trunk's runner class names one.
    """
    comparison = subject.comparison(
        subject.runner.name, "cpu", subject.target(subject.stack.comparable[0].entry.target)
    )
    titles = {tree.tree: tree.title for tree in comparison.trees}
    trees = [comparison.pairs[0].merge_base]
    for pair in comparison.pairs:
        for tree in (pair.base, pair.head):
            if tree != trees[-1]:
                trees.append(tree)
    mirror.fetch_files(trees)
    git, commits = mirror.git, list[str]()
    for tree in trees:
        parent = ("-p", commits[-1]) if commits else ()
        title = titles[tree] or "base"
        commits.append(git.run("commit-tree", "--no-gpg-sign", *parent, "-m", title, tree, env=_IDENTITY))
    git.run("update-ref", f"refs/tags/{BOTTOM}", commits[0])
    git.run("update-ref", f"refs/tags/{TOP}", commits[-1])
    git.run("config", "core.bare", "false")
    git.run("config", REUSE_SETTING, "false")  # what one PR's run leaves on a runner must not excuse the next
    policy = subject.policy.model_dump(mode="json", exclude_unset=True)
    (mirror.path.parent / POLICY).write_text(write_document(policy), encoding="utf-8")
    if device := subject.runner.known_device:
        (mirror.path.parent / DEVICE).write_text(device, encoding="utf-8")
