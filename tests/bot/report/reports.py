"""Reports to render: trunk, then PRs 11 and 12 on top of it."""

from html.parser import HTMLParser

from markdown_it import MarkdownIt

from drperf.bot.model.report import PullReport, Ran, Section, StackRow
from drperf.perf.judge.draft import DraftFinding
from drperf.perf.model.case import Case
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.evidence import Fault
from drperf.perf.model.findings import BLOCKING, Cell, Explanation, Finding, Gap, Judgement
from drperf.perf.model.reasons import quoted
from drperf.perf.model.results import Results

TRUNK = Tree(tree="t0" * 20, commit="a" * 40, title="Release 1.0")
LOWER = Tree(tree="t1" * 20, commit="b" * 40, pr=11, title="Fuse the projections")
UPPER = Tree(tree="t2" * 20, commit="c" * 40, pr=12, title="Pad the batch")
PAIRS = (
    Pair(base=TRUNK.tree, head=LOWER.tree, merge_base=TRUNK.tree, pr=11),
    Pair(base=LOWER.tree, head=UPPER.tree, merge_base=TRUNK.tree, pr=12, below=(0,)),
)
COMPARISON = Comparison(
    trees=(TRUNK, LOWER, UPPER),
    pairs=PAIRS,
    cases=(Case(name="encoder", model="m.py:model", inputs="m.py:inputs"),),
    runner="cpu",
)
BRANCH = Fault(
    cause="data_dependent",
    message="Could not guard on a data-dependent expression",
    expression="u0 > 4",
    file="models/encoder.py",
    line=41,
    source="if batch > 4:",
)
WHY = Explanation(
    changes=("kernels: 12 → 14",), operators=("aten::mm: 410 → 980 µs",), diff="@@ -1 +1 @@\n-fast()\n+slow()"
)


def finding(verdict="real", case="encoder", mode="unbacked", metric="latency", **fields):
    timing = {"old": 11.9, "new": 12.9, "unit": "ms", "change": 0.081, "interval": (0.07, 0.09), "rounds": 6}
    defaults = {"base_tree": LOWER.tree, "head_tree": UPPER.tree, "pair": 1, "reason": "8.1% slower in 6 rounds"}
    defaults["codes"] = ("quoted",) if "reason" in fields else ("changed", "rounds")
    fields = {**defaults, **(timing if metric in ("latency", "gap") else {}), **fields}
    return Finding(
        cell=f"{case}/{mode}",
        case=case,
        mode=mode,
        metric=metric,
        verdict=verdict,
        blocks=verdict in BLOCKING,
        **fields,
    )


def unchanged(case="encoder", mode="backed", **fields):
    same = {"new": 11.9, "change": 0.001, "interval": (-0.004, 0.006), "reason": "within 3%"}
    return finding("unchanged", case, mode, **same, **fields)


def data_dependent():
    return (
        finding(metric="graph_breaks", old=0, new=1, reason="1 new graph break", fault=BRANCH),
        finding(metric="shapes", old="verified", new="partial", reason="no longer unbacked", fault=BRANCH, rounds=2),
    )


def cell(tree, case, mode, **fields):
    usual = {"status": "ok", "shapes": "verified", "latency_ms": 11.9, "speedup": 1.226, "compile_s": 21.5}
    fields = {**usual, "memory_mb": 120.0, "graphs": 1, "graph_breaks": 0, **fields}
    return Cell(cell=f"{case}/{mode}", tree=tree.tree, case=case, mode=mode, backend="inductor", **fields)


def gap(tree, case, change, **fields):
    return Gap(tree=tree.tree, case=case, change=change, interval=(change - 0.01, change + 0.01), **fields)


def section(*findings, **fields):
    ran = Ran(runner="cpu", environment={"torch": "2.13.0"}, rounds=6, seconds=200, url="https://ci.test/runs/1")
    return Section(**{"comparison": COMPARISON, "pair": PAIRS[1], "findings": findings, "ran": ran, **fields})


def report(*findings, **fields):
    usual = {
        "repository": "org/models",
        "repository_url": "https://github.test/org/models",
        "number": 12,
        "head": UPPER,
        "base": LOWER,
        "merge_base": TRUNK,
        "policy": "0123abcd",
        "sections": (section(*findings),),
        "stack": (StackRow(number=11, title=LOWER.title, outcome="pass"), StackRow(number=12, title=UPPER.title)),
    }
    return PullReport(**{**usual, **fields})


def results(comparison=COMPARISON, **fields):
    return Results.of(comparison, (), Judgement(**fields))


class Page(HTMLParser):
    """Markdown as a browser gets it. Raises if an element is closed out of order or left open."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.links, self.codes, self.text, self.prose, self._open = [], [], [], "", "", []
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))
        assert self._open == []

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._open += [tag] * (tag not in ("br", "hr"))
        self.links += [value for name, value in attrs if name in ("href", "src")]
        self.codes += [""] * (tag == "code")

    def handle_endtag(self, tag):
        assert tag in ("br", "hr") or self._open.pop() == tag

    def handle_data(self, data):
        self.text += data
        if "code" in self._open:
            self.codes[-1] += data
        else:
            self.prose += data


def general_finding(verdict, reason, head_tree):
    return DraftFinding(None, "status", verdict, quoted(reason)).finding(None, "", (None, head_tree), None)
