"""The plot of false blocks and caught slowdowns, by rule and kind of noise."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

Rates = Mapping[str, float]


def draw(by_noise: Mapping[str, tuple[Rates, Rates]], path: Path) -> None:
    """Each kind of noise has two rates per rule: unchanged PRs blocked, and 5% slowdowns caught."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = ("Unchanged PRs blocked (less is better)", "5% slowdowns caught (more is better)")
    for side, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for index, (kind, both) in enumerate(by_noise.items()):
            rates = both[side]
            rows = [row + 0.6 * ((index + 0.5) / len(by_noise) - 0.5) for row in range(len(rates))]
            axes.scatter([100 * rate for rate in rates.values()], rows, s=20, label=kind, marker="os^DvPX"[index % 7])
            axes.set_yticks(range(len(rates)), list(rates))
        axes.axhspan(-0.5, 0.5, color="0.92", zorder=0)
        axes.set(title=title, xlabel="% of 40-cell PRs", xlim=(-3, 103))
        axes.grid(axis="x", color="0.85")
        axes.set_axisbelow(True)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    figure.savefig(path, dpi=110)
