"""What happened in one seed."""

from collections import Counter


class Story:
    """It holds no SHA, ticket or other random name, so two runs of a seed give the same lines."""

    def __init__(self, clock):
        self.clock = clock
        self.began = clock.now()
        self.lines = []
        self.totals = Counter()

    def tell(self, kind, detail=""):
        self.totals[kind] += 1
        self.lines.append(f"{self.clock.now() - self.began:6.0f} s  {kind}  {detail}".rstrip())
