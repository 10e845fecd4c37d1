import click
import pytest

from drperf.bot.cli.options import measuring_options
from drperf.perf.errors import InputError


def options(*args):
    seen = []
    click.command("x")(measuring_options(lambda options: seen.append(options)))(args, standalone_mode=False)
    return seen[0]


def test_flags_become_a_selection():
    given = options("--only", "a[x=1,y=2],b", "--modes", "Static, eager", "--batch-size", "2", "--size", "seq=16")

    assert given.selection.only == ("a[x=1,y=2]", "b")
    assert (given.selection.modes, given.selection.sizes) == (("static", "eager"), {"seq": 16, "batch": 2})
    assert (options("--training").selection.phase, options("--budget", "2m").budget) == ("training", 120)


def test_c_sets_torchs_settings_and_the_configs():
    assignments = ["cpp.threads=2", "dynamo.verbose=True", "thresholds.latency=5%", "accuracy.atol=1e-3"]

    overrides = options(*(part for each in assignments for part in ("-c", each))).selection.overrides

    assert overrides.given() == {
        "torch_config": {"inductor.cpp.threads": 2, "dynamo.verbose": True},
        "thresholds": {"latency": 0.05},
        "accuracy": {"atol": 0.001},
    }


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--modes", "unbaked"], "Did you mean `unbacked`"),
        (["--size", "seq"], "--size seq=128"),
        (["-c", "freezing"], "not KEY=VALUE"),
        (["-c", "thresholds.latncy=5%"], "Did you mean `latency`"),
        (["-c", "treshold.latency=5%"], "Did you mean `thresholds`"),
        (["-c", "inducter.freezing=true"], "Did you mean `inductor`"),
        (["-c", "timeout=" + "[" * 5000], "not a duration"),
        (["--only", "caf\udce9"], "not UTF-8"),
        (["--budget", "soon"], "not a duration"),
        (["--json", "no/such/folder.json"], "does not exist"),
    ],
)
def test_a_bad_flag_says_how_to_write_it(args, message):
    with pytest.raises(InputError, match=message):
        options(*args)
