"""Builds and prints the table of time to first token and tokens a second."""

from dataclasses import dataclass

from drperf.bot.report.figures import amount, number
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import phrase
from drperf.perf.model.results import Results


@dataclass(frozen=True)
class GenerationTable:
    """`words` is the number of leading columns that hold text."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    words: int


def generation_table(results: Results) -> GenerationTable:
    """Return a row for each model, mode and tree. The commit is a column only where there are several trees."""
    commits = {tree.tree: phrase("commit", tree) for tree in results.trees}
    has_commits = len(commits) > 1
    words = ("model", "mode", *["commit"] * has_commits)
    rows = tuple(
        (
            *(speed.model, speed.mode, *[commits.get(speed.tree, speed.tree[:7])] * has_commits),
            *(amount(speed.batch), amount(speed.prompt_tokens)),
            *(amount(speed.first_token_ms, "ms"), amount(speed.next_token_ms, "ms")),
            "–" if speed.tokens_per_s is None else number(speed.tokens_per_s),
        )
        for speed in results.generation
    )
    return GenerationTable((*words, "batch", "prompt", "first token", "next token", "tokens/s"), rows, len(words))


def print_generation(screen: Screen, results: Results) -> None:
    table = generation_table(results)
    if table.rows:
        screen.blank()
        screen.table(table.header, table.rows, words=table.words)
