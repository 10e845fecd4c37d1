"""Chooses the config and the cases by which `compare` and `bisect` judge some trees."""

from collections.abc import Sequence

from drperf.bot.cli.foreground import bad_cases
from drperf.bot.cli.options import Options, read_config
from drperf.bot.cli.progress import console
from drperf.bot.model.config import Config
from drperf.bot.plan.policy import cases_beyond, judging_config
from drperf.perf.config import CONFIG_PATH, NothingSelected, parse_config, select_cases, suites_of
from drperf.perf.errors import InputError
from drperf.perf.git import Git
from drperf.perf.model.case import Case, Device
from drperf.perf.model.comparison import Tree
from drperf.perf.model.results import Results


def policies(
    git: Git, trees: Sequence[Tree], options: Options, base: str = "the merge base"
) -> tuple[Config, Config | None]:
    """Return the config that judges, and the head's config if that differs. `base` names the first tree."""
    if options.config:
        return read_config(options.config), None
    old, new = (git.read(tree.tree, CONFIG_PATH) for tree in (trees[0], trees[-1]))
    head_config = None if new is None else parse_config(new, CONFIG_PATH, Config)
    if old is None and head_config is None and not suites_of(Config(), options.selection):
        raise InputError(
            f"Neither side has {CONFIG_PATH}. Write it with `drperf init`, give --config FILE, "
            "or use a built-in suite with --suite huggingface."
        )
    if old is None or old == new:
        return head_config or Config(), None
    try:
        policy = parse_config(old, f"{CONFIG_PATH} at {base}", Config)
    except InputError as error:
        if head_config is None:
            raise
        console.print(f"The config at {base} is invalid, so the head's is used. {error}")
        return head_config, None
    if head_config is None or policy != head_config or policy.policy_hash != head_config.policy_hash:
        console.print(f"This change edits {CONFIG_PATH}. It is judged by {base}'s, unless you give --config.")
    return policy, head_config


def judged_cases(
    policy: Config, head_config: Config | None, options: Options, device: Device
) -> tuple[tuple[Case, ...], tuple[Case, ...]]:
    """Return the cases that are judged, and those that the head adds."""

    def selected(config: Config) -> tuple[Case, ...]:
        return select_cases(config, options.selection, device, str(options.config or CONFIG_PATH))

    def selected_if_any(config: Config | None) -> tuple[Case, ...]:
        try:
            return selected(config) if config else ()
        except NothingSelected:
            return ()

    cases = selected(judging_config(policy, [head_config], lambda config: bool(selected_if_any(config))))
    return cases, cases_beyond(selected_if_any(head_config), cases)


def user_errors(results: Results) -> list[str]:
    """Return a message for each case that is the user's error (exit status 2) and not a finding.

    A case that fails to load on both sides counts as broken on trunk, unless all cases do.
    One that lacks a file or a package gives no result instead.
    """
    if results.outcome == "blocked":
        return []
    if any(finding.fault and finding.fault.lacks for finding in results.findings):
        return list(bad_cases(results, ("missing", "bad_case")))
    unloadable = list(bad_cases(results, ("missing", "bad_case", "load")))
    everything = len(unloadable) == len(results.comparison.cases)
    return unloadable if everything else list(bad_cases(results, ("missing", "bad_case")))
