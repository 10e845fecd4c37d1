"""Each tree's true speed, from its files under effects/, and the tree that a merge would make. Only git is asked."""

import functools
import json
import math

import yaml

from drperf.perf.config import CONFIG_PATH
from tests.e2e.deployment import checkout_of
from tests.fake_github.merges import borrowing, merged_tree, picked_tree


class Truth:
    """A `revision` is the hash of a commit or a tree. A `case` is an entry of the policy's `cases`."""

    def __init__(self, repo):
        self._bare = repo.bare
        # It merges in a repository of its own, or the machines would find the trees that they have to make.
        scratch = borrowing(repo.github.directory / "truth.git", checkout_of(repo))
        self._git = functools.cache(lambda *args: scratch.git(*args).decode().strip())
        self._yaml = functools.cache(yaml.safe_load)
        self.merged = functools.cache(functools.partial(merged_tree, scratch))
        self.picked = functools.cache(functools.partial(picked_tree, scratch))

    def tree(self, commit):
        return self._bare.commit(commit).tree

    def files(self, revision):
        """The contents of the files under effects/, by path."""
        return {path: self._read(blob) for path, blob in self._blobs(revision).items() if path != CONFIG_PATH}

    def config(self, revision):
        return self._read(self._blobs(revision)[CONFIG_PATH])

    def policy(self, revision):
        return self._yaml(self.config(revision))

    def threshold(self, revision):
        return float(self.policy(revision)["thresholds"]["latency"].removesuffix("%")) / 100

    def errors(self, revision, case):
        return {effect["error"] for effect in self._effects(revision, case) if "error" in effect}

    def ratio(self, before, after, case):
        """How many times as long the case takes, or would take if it ran."""
        old, new = (math.prod(1 + e.get("by", 0) for e in self._effects(side, case)) for side in (before, after))
        return round(new / old, 9)

    def _effects(self, revision, case):
        effects = map(json.loads, self.files(revision).values())
        return [e for e in effects if e["case"] == case["name"] and e.get("model", case["model"]) == case["model"]]

    def _blobs(self, revision):
        lines = self._git("ls-tree", "-r", revision, "effects", CONFIG_PATH).splitlines()
        return {path: blob for _, _, blob, path in map(str.split, lines)}

    def _read(self, blob):
        return self._git("cat-file", "blob", blob)
