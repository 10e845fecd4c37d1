"""What happened in one seed."""

import contextlib
from collections import Counter


class Story:
    """It holds no SHA, ticket or other random name, so two runs of a seed give the same lines."""

    def __init__(self, clock):
        self.clock = clock
        self.began = clock.now()
        self.lines = []
        self.totals = Counter()

    @contextlib.contextmanager
    def moment(self):
        """Gives an action a second of its own. GitHub's times are whole seconds, so only this puts actions in order."""
        self.clock.sleep(1)
        yield
        self.clock.sleep(1)

    def tell(self, kind, detail=""):
        self.totals[kind] += 1
        self.lines.append(f"{self.clock.now() - self.began:6.0f} s  {kind}  {detail}".rstrip())
