"""Carries webhooks, badly. The stand-in holds them all, so that they arrive at moments that a seed repeats."""


class Post:
    """`trouble` is the chance that one is dropped, doubled or delayed."""

    def __init__(self, github, cluster, story, dice):
        self.github, self.cluster, self.story, self.dice = github, cluster, story, dice
        self.trouble = 0
        self.late = []
        github.faults.hold_webhooks()

    def deliver(self):
        """Says whether there was anything to deliver."""
        now, totals = self.github.clock(), self.story.totals
        fresh, self.github.webhooks.held = self.github.webhooks.held, []
        events = [event for due, event in self.late if due <= now]
        self.late = [(due, event) for due, event in self.late if due > now]
        for event in fresh:
            troubled = self.dice.random() < self.trouble
            fate = self.dice.choice(("dropped", "doubled", "delayed")) if troubled else None
            if fate:
                totals[f"webhook {fate}"] += 1
                if event.name in ("pull_request", "issue_comment") and event.payload["sender"]["type"] != "Bot":
                    self.story.tell(f"people's webhook {fate}", f"{event.name}.{event.action}")
            if fate in ("doubled", "delayed"):
                self.late.append((now + self.dice.choice((0, 10, 60, 400)), event))
            if fate in (None, "doubled"):
                events.append(event)
        if len(events) > 1 and self.dice.random() < self.trouble:
            self.dice.shuffle(events)
            totals["webhooks reordered"] += 1
        for event in events:
            totals["webhook taken" if self.cluster.deliver(event) else "webhook not answered"] += 1
        return bool(events)
