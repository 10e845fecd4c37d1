"""Asking for a mode does not give it: what the worker says when torch gives something else."""

from tests.perf.measure.trees import assert_proved, measure, measure_trees

BRANCH = """
def scale(x):
    if x.shape[0] > 4:
        return x * 2
    return x

def model():
    return lambda x: scale(x.sin()).cos()
"""
PINNED = """
def model():
    table = torch.ones(6, 4)
    def forward(x):
        return torch.cat([x, table], dim=1)
    return forward
"""


def test_a_branch_on_the_size_is_a_hidden_error_unbacked_and_a_failing_guard_backed(tmp_path):
    backed, unbacked = measure(tmp_path, BRANCH, "backed", "unbacked")

    hidden = unbacked.shapes_fault
    assert unbacked.shapes in ("partial", "eager")
    assert (hidden.cause, hidden.expression, hidden.place) == ("data_dependent", "u0 > 4", "case.py:8")
    assert hidden.source == "if x.shape[0] > 4:"
    assert (unbacked.graph_breaks, unbacked.break_fault) == (1, hidden)

    guard = backed.shapes_fault
    assert (backed.shapes, backed.graph_breaks, guard.cause, guard.place) == ("partial", 0, "recompile", "case.py:8")
    assert "batch=2" in guard.message
    assert len(backed.turns_ms) == len(unbacked.turns_ms) == 30


def test_with_fullgraph_the_same_branch_is_a_hard_error(tmp_path):
    (sample,) = measure(tmp_path, BRANCH, "unbacked", compile={"fullgraph": True})

    assert (sample.status, sample.fault.cause) == ("error", "data_dependent")
    assert (sample.fault.expression, sample.fault.place) == ("u0 > 4", "case.py:8")
    assert sample.inputs == "float32[6, 4]"


def test_a_size_pinned_to_a_constant_is_named_with_its_line_and_still_timed(tmp_path):
    for sample in measure(tmp_path, PINNED, "backed", "unbacked"):
        assert (sample.shapes, sample.shapes_fault.cause) == ("specialized", "specialized")
        assert "`batch` was pinned to the constant 6" in sample.shapes_fault.message
        assert sample.shapes_fault.place == "case.py:10"
        assert sample.accurate
        assert sample.turns_ms


def test_breaks_are_counted_once_each_and_wrong_outputs_are_found_at_other_sizes(tmp_path):
    breaks = """
    def inner(x):
        if x.abs().sum() > 0:
            x = x + 1
        return x * 2

    def model():
        def forward(x):
            x = inner(x.sin())
            print("between")
            return x.cos()
        return forward
    """
    wrong_elsewhere = """
    def model():
        return lambda x: x / (6 if torch.compiler.is_compiling() else x.shape[0])
    """
    samples = measure_trees(tmp_path, {"breaks": breaks, "wrong": wrong_elsewhere}, "backed", backend="aot_eager")

    assert_proved(samples["breaks"])
    assert samples["breaks"].graph_breaks == 2
    assert samples["breaks"].graphs > 2
    assert (samples["breaks"].break_fault.cause, samples["breaks"].break_fault.place) == ("graph_break", "case.py:8")
    assert samples["wrong"].accurate is False
    assert samples["wrong"].accuracy_fault.message.startswith("At batch=5, output differs from eager")


def test_unbacked_is_not_verified_where_a_break_or_a_later_check_undoes_it(tmp_path):
    broken = """
    def model():
        def forward(x):
            x = x.sin()
            print("between")
            return x.cos()
        return forward
    """
    even_only = """
    def model():
        def forward(x):
            if torch.compiler.is_compiling():
                torch._check(x.shape[0] % 2 == 0)
            return x + 1
        return forward
    """
    samples = measure_trees(tmp_path, {"broken": broken, "even": even_only}, "unbacked", backend="aot_eager")

    assert (samples["broken"].shapes, samples["broken"].shapes_fault.place) == ("partial", "case.py:10")
    assert samples["even"].shapes == "partial"
    assert samples["even"].shapes_fault.message.startswith("Fails at batch=5")


def test_an_integer_that_follows_a_size_becomes_symbolic_or_the_cell_is_skipped(tmp_path):
    inputs = """
    def inputs(batch):
        return torch.randn(batch, 4), batch + 1
    """
    scaled = """
    def model():
        return lambda x, n: x * n
    """
    looped = """
    def model():
        return lambda x, n: sum(x * step for step in range(n))
    """
    for sample in measure(tmp_path, inputs + scaled, "backed", "unbacked"):
        assert_proved(sample)
    for sample in measure(tmp_path, inputs + looped, "backed", "unbacked"):
        assert (sample.status, sample.fault.cause) == ("skipped", "skip")
        assert "args[1] follows `batch`" in sample.fault.message


def test_an_integer_that_is_never_read_is_not_blamed_for_another_fault(tmp_path):
    inputs = """
    def inputs(batch):
        return torch.randn(batch, 4), batch + 1
    """
    branch = """
    def model():
        return lambda x, n: x.sin() if x.shape[0] % 2 else x.cos()
    """
    looked_up = """
    def model():
        return lambda x, n: x * {3: 1.0, 5: 2.0}.get(n, 3.0)
    """
    (branched,) = measure(tmp_path, inputs + branch, "backed")
    assert (branched.status, branched.shapes, branched.shapes_fault.cause) == ("ok", "partial", "recompile")
    assert "x.size()[0] % 2" in branched.shapes_fault.message
    (skipped,) = measure(tmp_path, inputs + looked_up, "backed")
    assert "args[1] follows `batch`" in skipped.fault.message


def test_size_oblivious_mode_is_not_given_where_size_1_compiles_again_or_the_case_marks_its_size_unbacked(tmp_path):
    branch = "def model():\n    return lambda x: x.sin() if x.shape[0] > 1 else x.cos()"
    marked = """
    def inputs(batch):
        x = torch.randn(batch, 4)
        torch._dynamo.decorators.mark_unbacked(x, 0)
        return (x,)

    def model():
        return lambda x: x + 1
    """
    samples = measure_trees(tmp_path, {"branch": branch, "marked": marked}, "size_oblivious")

    assert (samples["branch"].shapes, samples["branch"].shapes_fault.place) == ("partial", "case.py:7")
    assert samples["branch"].shapes_fault.message.startswith("Compiles again at batch=1")
    assert (samples["marked"].status, samples["marked"].shapes) == ("skipped", None)
    assert "makes `batch` unbacked" in samples["marked"].fault.message
