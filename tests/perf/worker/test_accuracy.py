import pytest

torch = pytest.importorskip("torch")

from drperf.perf.worker.accuracy import Checker  # noqa: E402
from drperf.perf.worker.subject import Outcome  # noqa: E402

VALUES = torch.linspace(-1, 1, 100)


def difference(actual, expected, rtol=None, atol=None):
    checker = Checker({"rtol": rtol, "atol": atol}, torch.float32)
    return checker.difference(Outcome({"output": actual}, {}), Outcome({"output": expected}, {}), "eager")


def test_rounding_passes_and_one_percent_does_not_at_any_scale():
    for scale in (1e-3, 1, 1e6):
        assert difference(VALUES * scale * (1 + 1e-5), VALUES * scale) is None
        assert "differs from eager" in difference(VALUES * scale * 1.01, VALUES * scale)


def test_tolerances_follow_the_dtype_unless_the_case_gives_its_own():
    assert difference((VALUES * 1.01).bfloat16(), VALUES.bfloat16()) is None
    assert difference((VALUES * 1.2).bfloat16(), VALUES.bfloat16())
    assert difference(VALUES * 1.01, VALUES, rtol=0.02) is None
    assert difference(torch.tensor([100_001]), torch.tensor([100_000]))


def test_a_mask_of_huge_values_hides_nothing():
    mask = torch.full((1000,), torch.finfo(torch.float32).min)

    assert difference(torch.cat([mask, VALUES + 0.1]), torch.cat([mask, VALUES]))


def test_nans_shapes_and_dtypes_must_match():
    with_nan = torch.cat([VALUES, torch.tensor([torch.nan])])

    assert difference(with_nan, with_nan.clone()) is None
    assert difference(with_nan, with_nan.nan_to_num())
    assert "has shape [1, 100]" in difference(VALUES[None], VALUES)
    assert "is torch.float64" in difference(VALUES.double(), VALUES)
