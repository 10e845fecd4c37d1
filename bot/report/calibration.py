"""Prints what `drperf calibrate` found. The wording is in templates/calibrate/words.txt."""

from collections import defaultdict

from rich.console import Console

from drperf.bot.report.escape import one_line
from drperf.bot.report.figures import amount, percent
from drperf.bot.report.screen import Screen
from drperf.bot.report.templates import phrase, render
from drperf.perf.calibrate.calibration import Calibration, GradedVerdict
from drperf.perf.calibrate.figures import SOON
from drperf.perf.calibrate.trials import PLANTS
from drperf.perf.judge.sequential import MAX_ROUNDS

_STYLES = {"right": "bold green", "wrong": "bold red", "undecided": "bold yellow"}


def words(name: str, /, *values: object) -> str:
    """Render one line from a macro of the calibration's wording."""
    return one_line(render("calibrate/words.txt", macro=name, given=values))


def print_calibration(console: Console, calibration: Calibration, has_own_cases: bool) -> None:
    screen = Screen(console)
    screen.prose(words("headline", calibration), style=_STYLES[calibration.outcome])
    _answers(screen, calibration)
    if calibration.cells:
        _heading(screen, words("noise_heading"))
        header = ["", "mode", "latency", "noise", "threshold", f"in {SOON} rounds", f"in {MAX_ROUNDS}"]
        rows = [
            [
                *(cell.case, cell.mode, amount(cell.latency_ms, "ms")),
                *map(percent, (cell.noise, cell.threshold, cell.detectable_soon, cell.detectable)),
            ]
            for cell in calibration.cells
        ]
        screen.table(header, rows, words=2)
        if note := words("rough_noise", calibration.cells):
            screen.prose(note, 2, "dim")
    if calibration.push:
        _heading(screen, words("push_heading"))
        screen.prose(words("push", calibration.push, has_own_cases), 2)
    if calibration.gpu:
        _heading(screen, words("gpu_heading"))
        for check in calibration.gpu:
            screen.prose(words("gpu_check", check, check.values), 2, "red" if check.result == "failed" else "")
    _heading(screen, words("advice_heading"))
    for advice in calibration.advice:
        screen.prose(words("advice", advice.code, advice.values), 2)
        if command := words("remedy", advice.code, advice.values):
            screen.verbatim(command, 4, "cyan")
    if not calibration.advice:
        screen.prose(words("no_advice"), 2)
    screen.blank()
    screen.prose(phrase("environment", calibration.environment, calibration.rounds), style="dim")


def _answers(screen: Screen, calibration: Calibration) -> None:
    """A row for each cell and a column for each change, then the reason for all that is not right."""
    cells: dict[tuple[str, str], dict[str, GradedVerdict]] = defaultdict(dict)
    for answer in calibration.answers:
        cells[answer.case, answer.mode][answer.plant] = answer
    rows = [
        [*cell, *(words("grade", own[plant]) if plant in own else "–" for plant in PLANTS)]
        for cell, own in cells.items()
    ]
    failed = [at for at, own in enumerate(cells.values()) if any(each.grade == "wrong" for each in own.values())]
    screen.blank()
    screen.table(["", "mode", *(words("plant", plant) for plant in PLANTS)], rows, 2 + len(PLANTS), failed)
    places: dict[str, list[str]] = defaultdict(list)
    for grade in ("wrong", "undecided", "skipped"):
        for answer in (each for each in calibration.answers if each.grade == grade):
            places[words("why", answer)].append(f"{answer.case} {answer.mode}")
    if places:
        screen.blank()
    for why, named in places.items():
        screen.prose(words("why_in", why, named), 2)


def _heading(screen: Screen, text: str) -> None:
    screen.blank()
    screen.prose(text, style="bold")
