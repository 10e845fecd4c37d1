"""python -m benchmarks.same_program PART. Run nothing else meanwhile."""

import itertools
import tempfile
from pathlib import Path
from statistics import fmean

import click

from benchmarks.blocks import Blocks
from benchmarks.project import Project, Run, print_table
from benchmarks.same_program import harmless, in_graph, outside_graph
from benchmarks.same_program.history import MODELS, History
from benchmarks.same_program.planted import proofs_of


@click.group()
@click.pass_context
def main(context: click.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


@main.command()
@click.pass_obj
def planted(folder: Path) -> None:
    """Count the planted changes that are called the same program. Fails if a slowdown is."""
    kinds = {"in the graph": in_graph.PLANTS, "outside the graph": outside_graph.PLANTS, "harmless": harmless.PLANTS}
    plants = [(kind, plant) for kind, of_kind in kinds.items() for plant in of_kind]
    same: dict[str, list[str]] = {kind: [] for kind in kinds}
    answers = proofs_of([plant for _, plant in plants], folder, ("backed",))
    for (kind, plant), (proof,) in zip(plants, answers, strict=True):
        click.echo(f"{plant.name}: {proof.difference.code if proof.difference else 'the same'}", err=True)
        same[kind] += [] if proof.difference else [plant.name]
    print_table(["change", "called the same"], ([kind, f"{len(same[kind])} of {len(kinds[kind])}"] for kind in kinds))
    if wrong := same["in the graph"] + same["outside the graph"]:
        raise click.ClickException(f"These slowdowns were called the same program: {', '.join(wrong)}.")


@main.command()
@click.argument("timm", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--commits", default=100)
@click.option("--timed", default=2, help="How many evenly spaced commits are also compared with --always-time.")
@click.option("--modes", default="backed")
@click.pass_obj
def history(folder: Path, timm: Path, commits: int, timed: int, modes: str) -> None:
    """Judge timm's last commits in order. TIMM is a clone of it, and torchvision must be installed."""
    replay = History(timm, folder, commits, modes.split(","))
    proved = [replay.compare(number) for number in range(1, commits + 1)]
    sample = [replay.compare((2 * at + 1) * commits // (2 * timed) or 1, "--always-time") for at in range(timed)]
    spent, always = sum(run.device_s for run in proved), commits * fmean(run.device_s for run in sample)
    rows = [
        ["Models", str(len(MODELS))],
        ["Commits that started no worker", str(sum(not _has_worked(run) for run in proved))],
        ["Commits with a timed cell", str(sum(any(r.is_timed for r in run.results.rounds) for run in proved))],
        ["Commits that did not pass", str(sum(run.results.outcome != "pass" for run in proved))],
        ["Device seconds by default", f"{spent:.0f}"],
        [f"With --always-time, from the mean of {timed}", f"{always:.0f}"],
        ["Times less", f"{always / spent:.1f}"],
    ]
    print_table(["", "measured"], rows)


@main.command()
@click.pass_obj
def small(folder: Path) -> None:
    """Judge a change to the docs and one to a comment, on four cases whose base is known."""
    blocks = Blocks(folder)
    docs = blocks.project.commit("Document it", {"README.md": "A block.\n"})
    blocks.compare(8, blocks.base, docs)
    heads = {"Docs": blocks.project.commit("Reword", {"README.md": "One block.\n"}), "A comment": blocks.edit("new")}
    rows = []
    for name, head in heads.items():
        quick, timed = blocks.compare(8, blocks.base, head), blocks.compare(8, blocks.base, head, "--always-time")
        figures = (f"{each:.1f}" for each in (quick.seconds, timed.seconds, timed.seconds / quick.seconds))
        rows.append([name, "yes" if _has_worked(quick) else "no", *figures])
    print_table(["change", "a worker started", "seconds", "with --always-time", "times sooner"], rows)


@main.command()
@click.pass_obj
def stack(folder: Path) -> None:
    """Judge a stack of five PRs, whose third changes the model, and then time each PR alone."""
    blocks = Blocks(folder)
    project = blocks.project
    heads = [
        project.commit("Document it", {"README.md": "A block.\n"}),
        blocks.edit("reworded"),
        blocks.edit("reworded", eps=1e-6),
        project.commit("Test it", {"test_block.py": "from block import model\n"}),
        project.commit("Reword", {"README.md": "One block.\n"}),
    ]
    wholes = {
        f"The base is {state}": blocks.compare(2, blocks.base, heads[-1], "--stack") for state in ("new", "known")
    }
    singles = [heads[0], *(_squashed(project, blocks.base, *pair) for pair in itertools.pairwise(heads))]
    alone = sum(blocks.compare(2, blocks.base, head, "--stack", "--always-time").device_s for head in singles)
    rows = (
        [name, f"{run.device_s:.0f}", f"{alone:.0f}", f"{run.device_s / alone:.0%}"] for name, run in wholes.items()
    )
    print_table(["", "device seconds for the stack", "for its PRs timed alone", "ratio"], rows)


def _has_worked(run: Run) -> bool:
    return any(taken.working_s for taken in run.results.rounds)


def _squashed(project: Project, base: str, parent: str, head: str) -> str:
    """The PR on one commit for all that is under it, so that it has both baselines and no other tree."""
    commit = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com", "commit-tree", "-m", "Reword"]
    under = project.git.run(*commit, "-p", base, f"{parent}^{{tree}}")
    return project.git.run(*commit, "-p", under, f"{head}^{{tree}}")


if __name__ == "__main__":
    main()
