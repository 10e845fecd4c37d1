"""Obstacles, fixes and decisions, found by real workers. `python -m benchmarks.explain` has many more models."""

import subprocess

import pytest

from benchmarks.explain import traps
from benchmarks.explain.lab import Planted, lab
from drperf.perf.diagnose.inspector import ask
from tests.perf.measure.trees import PYTHON
from tests.perf.worker.features import has_specs

pytestmark = pytest.mark.slow

QUICK = {"backend": "eager", "metrics": ("compile_time",)}


@pytest.fixture(scope="module")
def on():
    with lab(PYTHON) as found:
        yield found


def diagnosed(on, model, **order):
    case = model.case.changed(**QUICK) if not order else model.case
    return on.diagnose(case, on.write("tree", model.text), **(order or {"obstacles_in": ("unbacked",)}))


def test_one_pass_lists_each_kind_in_order_and_looks_behind_a_branch(on):
    source = """
    def helper(x):
        if x.shape[0] > 512:  # planted
            if x.shape[1] % 3 == 0:  # planted
                x = x + 1
        return x
    class Net(nn.Module):
        def forward(self, x):
            x = helper(x)
            x = x + len(list(range(x.shape[1]))) + len(x.long()[0].tolist())  # planted
            print("here")  # planted
            return x.sin() if x.shape[0] > 3 else x  # planted
    def inputs(batch, seq): return (torch.randn(batch, seq),)
    """
    model = Planted("kinds", source, {"batch": 8, "seq": 16}, QUICK)
    with on.inspector(model.case, on.write("tree", model.text)).worker("unbacked") as worker:
        found = [each.obstacle for each in ask(worker, "survey", generates_code=True).sightings]
    branch, hidden, pinned, printed, last = sorted(model.lines)

    assert [(each.kind, each.expression, each.line) for each in found if each.kind != "backed"] == [
        ("data_dependent", "batch > 512", branch),
        ("specialized", "seq", pinned),
        ("graph_break", None, pinned),
        ("graph_break", None, printed),
        ("data_dependent", "batch > 3", last),
        ("data_dependent", "(seq % 3) == 0", hidden),
    ]
    assert "batch" in {each.expression for each in found if each.kind == "backed"}
    assert [each.source for each in found[0].callers] == ["x = helper(x)"]
    assert not next(each for each in found if each.line == last).callers
    assert found[0].asked_at.file.startswith("torch/")
    assert found[-1].only_at["batch"] > 512


@pytest.mark.parametrize("name", ["a weight that starts at zero", "a mask that is all ones", "a check of the values"])
def test_an_edit_that_changes_what_the_model_does_is_not_verified(on, name):
    diagnosis = diagnosed(on, next(each for each in traps.TRAPS if each.name == name))
    obstacle = diagnosis.obstacles[0]
    assert (obstacle.fix.kind, obstacle.fix.verified) == ("bound", True)
    assert obstacle.fix.gives_up.startswith("batch > ") and "would be wrong" in obstacle.fix.rejected
    assert not diagnosis.remedy.patches


@pytest.mark.parametrize(
    ("mode", "inner"),
    [("unbacked", "x = x.squeeze(0)"), ("backed", "x = -x if x.shape[1] % 13 == 0 else x")],
    ids=["differs only at batch 1", "differs only behind an inner branch"],
)
def test_a_side_that_differs_at_few_sizes_is_not_dropped(on, mode, inner):
    source = f"""
    class Net(nn.Module):
        def forward(self, x):
            if x.shape[1] > 20:
                {inner}
            return x.sin()
    def inputs(batch, seq): return (torch.randn(batch, seq),)
    """
    model = Planted("rare", source, {"batch": 4, "seq": 8}, QUICK)
    fix = diagnosed(on, model, obstacles_in=(mode,)).obstacles[0].fix
    assert (fix.kind, fix.gives_up) == ("bound", "seq > 20") and "would be wrong" in fix.rejected


def test_the_side_that_differs_only_past_an_attributes_value_is_the_one_kept(on):
    (obstacle,) = diagnosed(on, next(each for each in traps.SOUND if each.name == "a cap that must be kept")).obstacles
    assert obstacle.fix.verified and "guard_or_true" in obstacle.fix.summary


def test_a_fix_is_not_verified_while_another_obstacle_has_none(on):
    source = """
    class Net(nn.Module):
        def forward(self, x):
            if x.shape[0] != 1:
                x = x.contiguous()
            if x.shape[0] > 512:
                x = x.half().float()
            return x + sum(range(x.shape[0]))
    def inputs(batch): return (torch.randn(batch, 4),)
    """
    diagnosis = diagnosed(on, Planted("blocked", source))
    branch, rounding, loop = diagnosis.obstacles
    assert rounding.fix.kind == "bound"
    assert branch.fix.kind == "edit" and not branch.fix.verified and loop.place in branch.fix.doubt
    assert loop.fix is None and "number itself" in loop.no_fix
    assert diagnosis.remedy is None


def test_a_later_bound_replaces_the_edit_that_it_makes_needless(on):
    source = """
    class Net(nn.Module):
        def forward(self, x):
            x = x.contiguous() if x.shape[0] > 64 else x
            return 2 * x if x.shape[0] > 32 else x
    def inputs(batch): return (torch.randn(batch, 4),)
    """
    remedy = diagnosed(on, Planted("needless", source)).remedy
    assert (remedy.patches, remedy.config) == ({}, "dynamic: {batch: {max: 32}}")


def test_the_fix_for_a_change_that_both_modes_fail_leaves_backed_mode_no_guard(on):
    source = """
    class Net(nn.Module):
        def forward(self, x): return %s
    def inputs(batch): return (torch.randn(batch, 4),)
    """
    bodies = "x.sin()", "x.clone().sin() if x.shape[0] > 64 else x.sin()"
    base, head = (Planted("both", source % body, keys=QUICK) for body in bodies)
    order = {"base": on.write("base", base.text), "obstacles_in": ("unbacked", "backed")}
    remedy = on.diagnose(head.case, on.write("head", head.text), **order).remedy
    assert "if statically_known_true(x.shape[0] > 64) else" in remedy.patches[""]


def test_a_slower_compile_is_traced_to_the_models_function(on):
    source = """
    def count(n): return sum(1 if each else 0 for each in [i * i for i in range(n)])
    class Net(nn.Module):
        def forward(self, x): return x * count(%d)
    def inputs(batch): return (torch.randn(batch, 4),)
    """
    base, head = (Planted("loop", source % n, keys=QUICK) for n in (2, 300))
    order = {"base": on.write("base", base.text), "slower_compile_in": "backed"}
    grown = on.diagnose(head.case, on.write("head", head.text), **order).functions
    assert any(each.is_traced and each.file == "net.py" and each.calls[1] > 50 * each.calls[0] for each in grown)


def test_a_default_that_backed_mode_takes_the_other_way_is_found(on):
    source = """
    class Net(nn.Module):
        def forward(self, x):
            x = x.contiguous() if guard_or_false(x.shape[0] > 2) else x
            return x.sin() if guard_or_false(x.shape[0] > 3) else x.double().sin().float()  # planted
    def inputs(batch): return (torch.randn(batch, 4),)
    """
    model = Planted("default", source)
    with on.inspector(model.case, on.write("tree", model.text)).worker("unbacked") as worker:
        own = [each for each in ask(worker, "decisions", tries=2).decisions if not each.asked_at]
    assert [(each.expression, each.answer, bool(each.lines_changed)) for each in own] == [
        ("batch > 2", False, False),
        ("batch > 3", False, True),
    ]
    assert {own[1].line} == model.lines


def test_the_script_has_the_cells_shape_spec_and_optimiser_step(on, tmp_path):
    model = Planted(
        "related",
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(4))
            def forward(self, x, y):
                return (x + y[1:]) * self.weight
        def inputs(batch): return torch.randn(batch, 4), torch.randn(batch + 1, 4)
        """,
    )
    case = model.case.changed(**QUICK, phase="training", optimizer="adam")
    with on.inspector(case, on.write("tree", model.text)).worker("unbacked", files_to=str(tmp_path)) as worker:
        worker.prepare()
        ask(worker, "write_script")
    script = tmp_path / "repro.py"

    done = subprocess.run([PYTHON, script], cwd=on.root / "tree", capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    assert "{'batch': 1} matches eager" in done.stdout
    assert ("=SPEC" in script.read_text()) == has_specs()
    assert "torch.compile(optimizer.step" in script.read_text()
