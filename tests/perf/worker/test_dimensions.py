import pytest

pytest.importorskip("torch")

from drperf.perf.model.case import Dimension
from drperf.perf.worker.dimensions import Slot, find_marks, ranges_of, sizes_to_trace
from drperf.perf.worker.faults import Failure, bad_case


def ranges(sizes, **dynamic):
    return ranges_of({"sizes": sizes, "dynamic": {name: Dimension(**d).model_dump() for name, d in dynamic.items()}})


def marks(lengths, sizes, **dynamic):
    def observe(at):
        return {Slot(0, path, 0): length for path, length in lengths(**at).items()}

    return {mark.slot.path: mark for mark in find_marks(sizes, ranges(sizes, **dynamic), observe)}


def test_lengths_share_a_symbol_only_if_they_agree_in_every_probe():
    def lengths(batch, seq):
        return {"ids": batch, "mask": batch, "seq": seq, "width": 8, "flat": batch * seq, "beams": batch * 4}

    found = marks(lengths, {"batch": 8, "seq": 8}, batch={}, seq={})

    assert "width" not in found
    assert found["ids"].symbol == found["mask"].symbol
    assert len({mark.symbol for mark in found.values()}) == 4
    assert found["flat"].sizes == ("batch", "seq")


def test_limits_carry_over_to_linear_lengths_only():
    found = marks(lambda past: {"mask": past + 1, "blocks": past // 16}, {"past": 40}, past={"min": 16, "max": 512})

    assert (found["mask"].min, found["mask"].max) == (17, 513)
    assert (found["blocks"].min, found["blocks"].max) == (1, None)


def test_sizes_that_the_inputs_reject_are_passed_over():
    def lengths(batch):
        if batch % 8:
            raise bad_case("inputs", "a multiple of 8, please")
        return {"x": batch}

    assert set(marks(lengths, {"batch": 8}, batch={})) == {"x"}


@pytest.mark.parametrize(
    ("limits", "message"),
    [({}, "controls no dimension"), ({"min": 8, "max": 8}, "no other value"), ({"max": 4}, "outside its min, max")],
)
def test_a_dynamic_size_that_cannot_work_is_a_bad_case(limits, message):
    with pytest.raises(Failure, match=message) as caught:
        marks(lambda batch: {"x": 8}, {"batch": 8}, batch=limits)

    assert (caught.value.fault["cause"], caught.value.fault["key"]) == ("bad_case", "dynamic")


def test_probes_stay_inside_the_long_form():
    seq = ranges({"seq": 32}, seq={"min": 16, "max": 64, "multiple_of": 8, "check": [48]})["seq"]
    batch = ranges({"batch": 8}, batch={"min": 0})["batch"]

    assert seq.probes(least=0, may_grow=True) == [24, 16, 64, 48]
    assert batch.probes(least=0, may_grow=True) == [7, 2, 17, 1, 0]
    assert batch.probes(least=2, may_grow=False) == [7, 2]


def test_tracing_is_at_the_hint_or_at_2_or_more():
    sizes = {"batch": 1, "seq": 32}

    assert sizes_to_trace(sizes, ranges(sizes, batch={}, seq={"hint": 128}))[0] == {"batch": 2, "seq": 128}
