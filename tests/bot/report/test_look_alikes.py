from drperf.bot.report.look_alikes import distinctions
from drperf.perf.model.case import Case

CASE = Case(name="encoder", model="cases.py:model", inputs="cases.py:inputs", sizes={"batch": 8, "length": 64})


def labels(*cases):
    found = distinctions(cases)
    return [found.get(case.key) for case in cases]


def test_only_cases_that_share_a_name_get_a_label():
    assert labels(CASE, CASE, CASE.changed(name="decoder")) == [None, None, None]


def test_a_label_names_only_what_differs():
    assert labels(CASE, CASE.changed(sizes={"batch": 16, "length": 64})) == ["batch=8", "batch=16"]
    assert labels(CASE, CASE.changed(sizes={"batch": 8})) == ["length=64", "no length"]


def test_cases_that_differ_only_past_what_is_shown_still_get_different_labels():
    first, second = labels(*(CASE.changed(model=f"{'folder/' * 20}{name}.py:model") for name in "ab"))
    assert first != second
