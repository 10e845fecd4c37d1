import pytest

from tests.perf.judge.lab import WRONG, Lab, fails, healthy, only


def test_a_gap_gets_rounds_until_its_interval_is_narrow_and_the_speedups_differ_by_it():
    lab = Lab(lambda run: {"ms": 10.7, "speedup": 1.1} if run.mode == "unbacked" else {"speedup": 1.2}).measure()

    (gap,), (backed, unbacked) = lab.judgement.gaps, lab.judgement.cells
    assert 0.05 < gap.interval[0] < 0.07 < gap.interval[1] < 0.09
    assert backed.speedup / unbacked.speedup - 1 == pytest.approx(gap.change)
    assert lab.outcome == "pass"


@pytest.mark.parametrize(
    ("fields", "metric"), [(fails(), "status"), ({"shapes": "partial"}, "shapes"), (WRONG, "accuracy")]
)
def test_a_failed_cell_blocks_after_one_round(fields, metric):
    lab = Lab(only(fields, mode="unbacked")).measure()

    assert (lab.notable(), len(lab.rounds)) == ({f"encoder unbacked {metric}": "real"}, 1)


def test_nothing_measured_is_never_a_pass():
    assert Lab(healthy).measure(rounds=0).outcome == "no_result"
    assert Lab(fails("no GPU", "skipped", "skip")).measure().outcome == "no_result"
    assert Lab(fails("no compiler", cause="infrastructure")).measure().outcome == "no_result"
