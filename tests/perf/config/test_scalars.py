import pytest

from drperf.bot.cli.options import _overrides
from drperf.bot.model.config import Config
from drperf.perf.config import parse_config
from drperf.perf.config.document import write_document
from drperf.perf.errors import InputError

SPELLINGS = ["3.10", "022", "1:30", "1_000", "1e-5", "0x1F", "on", "No", "2027-01-31", ".5", "+1", "=", "0o7"]


def parse(text):
    return parse_config(text.encode(), "drperf.yml", Config)


@pytest.mark.parametrize("typed", SPELLINGS)
def test_text_stays_as_it_was_typed(typed):
    config = parse(f"""
        env: {{V: &v {typed}}}
        trunk: *v
        cases: [{{name: {typed}, command: {typed}}}]
        skip: {{case: {typed}, reason: {typed}}}
        runners: [{{name: a, labels: [{typed}]}}]
        environment: {{pins: {typed}, python: {typed}}}
    """)
    (case,), (skip,), environment = config.cases, config.skip, config.environment

    assert {config.env["V"], config.trunk, case.name, case.command, skip.case, skip.reason} == {typed}
    assert {*config.runners[0].labels, *environment.pins, environment.python} == {typed}
    assert _overrides((f"env.V={typed}",)).env == _overrides((f"env={{V: {typed}}}",)).env == {"V": typed}


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[("1e-5", 1e-5), ("-1E5", -1e5), ("1.0e5", 1e5), ("-.5", -0.5), ("1_000", 1000), ("0", 0), ("0x10", 16)],
        *[("False", False), ("null", None), ("None", None), ("none", "none"), ("[1e-5, a]", [1e-5, "a"])],
        *[("1:30", "1:30"), ("2027-01-31", "2027-01-31"), ("'1e-5'", "1e-5"), ("!!str 022", "022"), ("1.2.3", "1.2.3")],
    ],
)
def test_a_value_of_any_type_is_read_as_python_would(typed, value):
    config = parse(f"args: {{x: {typed}}}\ntorch_config: {{inductor.x: {typed}}}\ncompile: {{options: {{x: {typed}}}}}")
    flags = _overrides((f"args.x={typed}", f"x={typed}", f"compile.options.x={typed}"))

    for each in (config, flags):
        assert {repr(v) for v in (each.args["x"], each.torch_config["inductor.x"], each.compile.options["x"])} == {
            repr(value)
        }


def test_numbers_switches_and_keys():
    config = parse("""
        cases: [{name: a, model: a.py:m, inputs: a.py:i, sizes: {batch: 010, on: 1_000}, dynamic: [on], compile: off}]
        torch_config: {inductor.freezing: off}
        thresholds: {latency: 5e-2}
        auto: {drafts: yes}
        dtype: none
    """)

    assert (config.cases[0].sizes, list(config.cases[0].dynamic)) == ({"batch": 10, "on": 1000}, ["on"])
    assert (config.cases[0].compile, config.torch_config["inductor.freezing"], config.dtype) == (False, False, None)
    assert (config.thresholds.latency, config.auto.drafts) == (0.05, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nargs: {lang: no}", 'drperf.yml:2: args.lang: `no` could be text or a switch. Write "no" with its quotes'),
        ("args: {ids: [7, 022]}", "args.ids[1]: `022` could be text, decimal or octal"),
        ("timeout: 1:30", "'1:30' is not a duration"),
        ("args: {eps: 0,5}", "expected text, not 5"),
    ],
)
def test_a_spelling_with_two_meanings_is_refused(text, message):
    with pytest.raises(InputError) as refused:
        parse(text)

    assert message in str(refused.value)


def test_an_override_with_two_meanings_is_refused():
    with pytest.raises(InputError, match=r"^-c: args\.lang: `no` could be"):
        _overrides(("args.lang=no",))


def test_a_config_that_is_written_out_reads_back_the_same():
    args = {"texts": [*SPELLINGS, "true", "None", "08", ""], "numbers": [1e-5, 1e20, 22, True, None], "<<": 1}

    assert parse(write_document({"args": args})).args == args


def test_a_switch_in_env_becomes_the_digit_that_torch_reads():
    assert parse("env: {A: true, B: False, C: 'true'}").env == {"A": "1", "B": "0", "C": "true"}
