"""Traffic and warm starts, with real compiles."""

import pytest

from drperf.perf.model.evidence import RoundSpec, WorkerSpec
from tests.perf.measure.trees import make_case, measure, runner_in, write_tree

pytestmark = pytest.mark.slow


def with_requests(root, *batches):
    (root / "tree").mkdir()
    (root / "tree" / "sizes.csv").write_text("\n".join(["batch", *map(str, batches)]))
    return {"traffic": "sizes.csv"}


def test_each_mode_replays_the_requests_from_a_cold_start(tmp_path):
    source = """
    from torch.fx.experimental.symbolic_shapes import guard_or_false
    def model(): return lambda x: x.sin() if guard_or_false(len(x) > 32) else x.cos()
    """
    modes = ("backed", "unbacked", "auto", "size_oblivious")
    traffic = with_requests(tmp_path, 8, 8, 5, 1, 40, 9) | {"accuracy": {"skip": "unbacked takes the other branch"}}

    samples = measure(tmp_path, source, *modes, **traffic)

    stalled = {each.mode: [stall.request for stall in each.traffic.stalls] for each in samples}
    assert stalled == {"backed": [1, 4, 5], "unbacked": [1], "auto": [1, 3, 4, 5], "size_oblivious": [1]}
    cause = samples[0].traffic.stalls[2].cause
    assert ("32" in cause.expression, cause.file, cause.line) == (True, "case.py", 8)
    assert [point.sizes["batch"] for point in samples[0].traffic.points] == [1, 5, 8, 8, 9, 40]
    assert all(each.turns_ms and each.small_ms and each.large_ms and each.traffic.p99_ms for each in samples)


def test_the_recompile_limit_is_named(tmp_path):
    fields = with_requests(tmp_path, 2, 3, 3, 4, 5) | {"torch_config": {"dynamo.recompile_limit": 2}}

    (sample,) = measure(tmp_path, "def model(): return torch.nn.Tanh()", "static", **fields)

    assert (sample.traffic.compiles, sample.traffic.limit, sample.traffic.limit_at) == (2, 2, 4)


def test_a_request_that_is_wrong_or_fails_is_named(tmp_path):
    source = """
    def forward(x):
        if len(x) == 77:
            return x + torch.compiler.is_compiling()
        return x.view(3) if len(x) == 99 else x
    def model(): return lambda x: forward(x) * 2
    """
    (wrong,) = measure(tmp_path, source, "backed", **with_requests(tmp_path, 4, 77))
    (tmp_path / "tree" / "sizes.csv").write_text("batch\n4\n99")
    (failed,) = measure(tmp_path, source, "backed", traffic="sizes.csv")

    assert (wrong.accurate, "At batch=77" in wrong.accuracy_fault.message) == (False, True)
    assert (failed.status, failed.fault.message.partition(":")[0]) == (
        "error",
        "At request 2 of the traffic (batch=99)",
    )


def test_a_later_round_reads_the_warm_start_and_torch_says_why_it_bypasses_its_cache(tmp_path):
    source = """
    def forward(x):
        with CONTEXT:
            return x @ x.T
    def model(): return forward
    """
    contexts = {"cached": "torch.no_grad()", "bypassed": "torch.autocast('cpu', enabled=False)"}
    for tree, context in contexts.items():
        write_tree(tmp_path / tree, source.replace("CONTEXT", context))
    workers = tuple(WorkerSpec(tree=tree, mode="backed", thorough=False, timed=False) for tree in contexts)

    with runner_in(tmp_path) as runner:
        cold, warm = (runner.take(RoundSpec(case=make_case(backend="inductor"), workers=workers)) for _ in range(2))

    assert [each.warm_start_s for each in cold.samples] == [None, None]
    assert [each.warm_start_s for each in warm.samples] == [each.compile_s for each in warm.samples]
    assert (cold.samples[0].caches.missed, warm.samples[0].caches.missed) == (("AOTAutograd", "Inductor"), ())
    assert [len(each.caches.bypassed) for each in warm.samples] == [0, 1]
    assert "_autocast" in warm.samples[1].caches.bypassed[0]
