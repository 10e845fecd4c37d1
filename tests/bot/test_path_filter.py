import pytest
import yaml

from drperf.bot.model.config import Config
from drperf.bot.model.path_filter import matcher, unsound_patterns
from drperf.bot.model.stack import Trunk
from drperf.perf.config import parse_config
from drperf.perf.errors import InputError

FILES = ["models/layers/norm.py", "ops/add.cpp", "docs/a.md"]


def parsed(**keys):
    return parse_config(yaml.safe_dump(keys).encode(), "drperf.yml", Config)


@pytest.mark.parametrize(
    "pattern",
    [
        *("“models/”", "'models/'", "models/**/*.{py,cpp}", "{models,lib}/**", "models\\layers", ".\\models"),
        *("models\\layers\\*.py", "lib/, models/", "lib/;models/", "lib/ models/", "models/{layers/{norm,act},x}.py"),
    ],
)
def test_a_pattern_works_as_people_spell_it(pattern):
    assert list(filter(matcher(parsed(auto={"paths": [pattern]}).auto.paths), FILES)) == FILES[:1]


def test_a_negation_is_never_widened_by_a_guess():
    assert list(filter(matcher(["!docs/, models/"]), FILES)) == FILES
    assert list(filter(matcher(["!*.{md,cpp}"]), FILES)) == FILES[:1]


def test_braces_that_stand_for_too_many_patterns_are_refused():
    with pytest.raises(InputError, match="over 64 patterns"):
        parsed(auto={"paths": ["{a,b}" * 30]})


@pytest.mark.parametrize(
    ("patterns", "unsound"),
    [
        (["models/", "ops/"], []),
        (["ops/", "kernels/**/*.py"], []),
        (["ops/", "Models/"], ["Models/"]),
        (["ops/", "src/models/**"], ["src/models/**"]),
        (["ops/", "modells/"], ["modells/"]),
        (["ops/", r"^models/.*\.py$"], [r"^models/.*\.py$"]),
        (["kernels/"], ["kernels/"]),
        (["!*"], ["!*"]),
    ],
)
def test_a_filter_is_unsound_if_it_matches_nothing_or_a_pattern_just_misses(patterns, unsound):
    assert list(unsound_patterns(patterns, FILES)) == unsound


MODEL = {"name": "docs", "model": "bench/a b.py:model", "inputs": "bench/a b.py:inputs", "sizes": {"batch": 2}}


@pytest.mark.parametrize(
    ("keys", "path"),
    [
        ({}, "bench/a b.py"),
        ({"environment": {"pins": ["requirements/*.txt"]}}, "requirements/gpu.txt"),
        ({"environment": {"strategy": "build", "build": "sh ./tools/build.sh"}}, "tools/build.sh"),
        ({"args": {"layers": {"config": "conf/big.json"}}}, "conf/big.json"),
        ({"env": {"PYTHONPATH": "$PWD/lib:vendor"}}, "lib/kernel.py"),
        ({"cases": [{"name": "docs", "command": "python -m bench.run --fast"}]}, "bench/run.py"),
        ({"cases": [{"name": "docs", "command": "pytest 'bench/' --benchmark-json=$DRPERF_OUTPUT"}]}, "bench/test.py"),
    ],
)
def test_whatever_the_config_names_is_measured(keys, path):
    trunk = Trunk("main", "", parsed(**{"cases": [MODEL], "auto": {"paths": ["ops/"]}} | keys))

    assert trunk.is_measured([path]) and not trunk.is_measured(["docs/a.md"])
