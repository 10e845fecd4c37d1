"""The plot of false blocks and caught slowdowns, by rule and kind of noise."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

Rates = Mapping[str, float]


def draw(by_noise: Mapping[str, tuple[Rates, Rates]], labels: Sequence[str], path: Path) -> None:
    """Each kind of noise has two rates per rule: unchanged PRs blocked, and 5% slowdowns caught."""
    figure = Figure(figsize=(10.5, 9), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = ("Unchanged PRs blocked (less is better)", "5% slowdowns stopped (more is better)")
    for side, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for index, (kind, both) in enumerate(by_noise.items()):
            rates = both[side]
            rows = [row + 0.85 * ((index + 0.5) / len(by_noise) - 0.5) for row in range(len(rates))]
            shares = [100 * rate for rate in rates.values()]
            axes.scatter(shares, rows, s=16, label=kind, marker="os^DvPX"[index % 7])
            axes.set_yticks(range(len(rates)), labels)
        for row in range(0, len(labels), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="0.94", zorder=0)
        axes.set(title=title, xlabel="% of 40-cell PRs", xlim=(-3, 103), ylim=(len(labels) - 0.5, -0.5))
        axes.grid(axis="x", color="0.85")
        axes.set_axisbelow(True)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False, title="Noise"
    )
    figure.savefig(path, dpi=110)
