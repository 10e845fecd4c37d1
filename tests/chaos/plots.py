"""Sequences that are dangerous, and too long for dice to find often. Each seed plays one among its random actions.

A plot yields after each step, and yields WAIT where people would wait for the checks. Anything may happen between two
steps, so a step does nothing if its PR has gone.
"""

from tests.chaos.maintainers import ADDED, DEVELOP

WAIT = "wait for the checks"


def case_moves_or_is_added(seed):
    people, maintainers, dice = _cast(seed)
    case = dice.choice(("encoder", ADDED))
    pull = people.open_pull(people.change(dice.choice(("slows", "slows", "breaks", "is harmless")), case), draft=False)
    yield WAIT
    maintainers.give_a_file(case)
    yield WAIT
    maintainers.merge(pull)


def trunk_is_fixed_under_a_pr(seed):
    people, maintainers, dice = _cast(seed)
    maintainers.break_trunk("encoder")
    what, files = people.change(dice.choice(("slows", "slows", "breaks", "edits a shared file")), "encoder")
    if dice.random() < 0.3:
        what, files = f"fixes trunk and {what}", files | dict.fromkeys(maintainers.breakages())
    pull = people.open_pull((what, files), draft=False)
    yield WAIT
    maintainers.fix_trunk()
    if dice.random() < 0.4:
        maintainers.push_to_trunk()
    yield WAIT
    maintainers.merge(pull)


def lower_pr_is_merged(seed):
    """Its speed-up must not hide the upper one's slowdown, nor its waived slowdown be blamed on the upper one."""
    people, maintainers, dice = _cast(seed)
    kinds = dice.choice((("speeds up", "slows"), ("speeds up", "slows"), ("slows", "is harmless")))
    lower = people.open_pull(people.change(kinds[0], "encoder"), draft=False)
    upper = people.open_on(lower, people.change(kinds[1], "encoder"))
    yield WAIT
    if kinds[0] == "slows":
        people.say(lower, "waive encoder --reason it is worth it")
        yield WAIT
    maintainers.merge(lower, dice.choice(("squash", "squash", "rebase", "rebase", "merge")))
    yield WAIT
    maintainers.merge(upper)


def speed_up_is_cherry_picked(seed):
    people, maintainers, _ = _cast(seed)
    pull = people.open_pull(people.change("speeds up", "encoder"), draft=False)
    people.push(pull, people.change("slows", "encoder"))
    yield WAIT
    if pull.state == "open":
        maintainers.cherry_pick(pull)
    yield WAIT
    maintainers.merge(pull)


def slowdowns_add_up_in_the_queue(seed):
    people, maintainers, _ = _cast(seed)
    pulls = [people.open_pull(people.change("slightly slows", "encoder"), draft=False) for _ in range(3)]
    yield from _wait_longer(people.repo, [pull.head_sha for pull in pulls])
    maintainers.enqueue()
    yield from _wait_longer(people.repo, [group.sha for group in people.repo.queue])
    maintainers.work_the_queue()


def policy_gets_stricter(seed):
    people, maintainers, dice = _cast(seed)
    by_filter = dice.random() < 0.4
    maintainers.edit_filter(["efects/"]) if by_filter else maintainers.edit_policy(0.1)
    pull = people.open_pull(people.change("slows" if by_filter else "slightly slows", "encoder"), draft=False)
    yield WAIT
    if not by_filter:
        maintainers.edit_policy(0.03)
        yield WAIT
    maintainers.merge(pull)


def waiver_meets_a_newer_finding(seed):
    people, maintainers, dice = _cast(seed)
    (what, files), (more, others) = people.change("slows", "encoder"), people.change("slows", ADDED)
    pull = dice.choice((people.open_pull, people.open_fork))((f"{what} and {more}", files | others))
    if dice.random() < 0.75:
        if pull.head_repo is not people.repo:
            yield
            people.say(pull, "benchmark")
        yield WAIT
    people.say(pull, dice.choice(("waive --all", "waive --all", "waive encoder")) + " --reason it is worth it")
    yield WAIT
    if dice.random() < 0.6:
        maintainers.give_a_file(ADDED)
    elif pull.state == "open":
        people.push(pull, people.change("slows", "encoder"))
    yield WAIT
    maintainers.merge(pull)


def release_pr_is_opened(seed):
    people, maintainers, _ = _cast(seed)
    what, files = people.change("slows", "encoder")
    people.repo.push(DEVELOP, "Earlier work", files)
    pull = people.open_pull(people.change("is harmless"), DEVELOP, draft=False)
    yield
    number = people.repo.open_pull(DEVELOP, "Release the next version", user="maintainer")
    people.story.tell("open a release PR", f"#{number} {what}")
    yield WAIT
    if people.dice.random() < 0.3:
        maintainers.merge(pull)


def runners_are_down(seed):
    people, maintainers, dice = _cast(seed)
    seed.faults.runner_outage()
    pull = people.open_pull(people.change(dice.choice(("is harmless", "is harmless", "slows"))), draft=False)
    yield WAIT
    yield WAIT
    if dice.random() < 0.3:
        people.say(pull, "waive --all --reason the runners are down")
        yield WAIT
        maintainers.merge(pull)


def stack_is_reworked_and_landed(seed):
    people, maintainers, dice = _cast(seed)
    if not people.stacks:
        adding_up = [people.change("slightly slows", "encoder") for _ in range(3)]
        people.submit_stack(adding_up if dice.random() < 0.3 else None)
    stack = people.stacks[0]
    yield WAIT
    if dice.random() < 0.4:
        maintainers.give_a_file("encoder")
    elif len(people.open_in(stack)) > 1:
        dice.choice((people.reorder, people.amend))(stack)
    yield WAIT
    if (numbers := people.open_in(stack)) and dice.random() < 0.4:
        people.say(people.repo.pull(numbers[-1]), "merge")
    else:
        people.gate_and_land(stack)


# An odd number of them, so that each meets both databases.
_PLOTS = (
    case_moves_or_is_added,
    lower_pr_is_merged,
    trunk_is_fixed_under_a_pr,
    slowdowns_add_up_in_the_queue,
    waiver_meets_a_newer_finding,
    stack_is_reworked_and_landed,
    runners_are_down,
    policy_gets_stricter,
    speed_up_is_cherry_picked,
    release_pr_is_opened,
    stack_is_reworked_and_landed,
)


def plot_of(number):
    return _PLOTS[number % len(_PLOTS)]


def _wait_longer(repo, commits):
    """Several jobs may have to take turns."""
    for _ in range(3):
        yield WAIT
        if all(checks and checks[-1].conclusion for checks in map(repo.checks_on, commits)):
            return


def _cast(seed):
    return seed.people, seed.people.maintainers, seed.people.dice
