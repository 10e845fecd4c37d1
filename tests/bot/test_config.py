import pytest

from drperf.bot.model.config import Config
from drperf.bot.model.path_filter import matcher
from drperf.bot.plan.policy import cases_of
from drperf.perf.config import parse_config
from drperf.perf.errors import InputError

CASES = "cases: [{name: a, model: a.py:model, inputs: a.py:inputs}]\n"


def parse(text):
    return parse_config((CASES + text).encode(), "drperf.yml", Config)


@pytest.mark.parametrize("text", ["# a note", "merge: {enabled: true}", "auto: {quiet_period: 5m}", "budget: 2h"])
def test_keys_that_decide_no_verdict_leave_the_policy_hash_alone(text):
    assert parse(text).policy_hash == parse("").policy_hash


@pytest.mark.parametrize("text", ["thresholds: {latency: 5%}", "auto: {paths: [src/]}", "runners: [{name: h100}]"])
def test_keys_that_decide_a_verdict_change_it(text):
    assert parse(text).policy_hash != parse("").policy_hash


def test_a_classs_key_follows_its_machines_and_nothing_else():
    def key(keys, top=""):
        config = parse(f"runners: [{{name: gpu, kind: actions, {keys}}}]\n{top}")
        return config.class_key(config.runners[0])

    assert key("labels: [linux, h100]") == key("labels: [H100, linux], shards: 4, jobs: 2")
    assert key("python: /a") == key("", "environment: {python: /a}") != key("", "environment: {python: /b}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("runners: [{name: gpu}, {name: GPU}]", "one name"),
        ("runners: [{name: gpu, required: false}]", "nothing would be judged"),
        ("auto: {quiet: 5m}", "quiet"),
        ("auto: {paths: ['!']}", "not a pattern"),
        ("auto: {paths: ['']}", "not a pattern"),
        ("auto: {paths: ['# src']}", "not a pattern"),
        ("auto: {paths: [../src]}", "not a pattern"),
        ("merge: {workflow: ../land.yml}", "workflow"),
    ],
)
def test_a_bad_key_is_named(text, words):
    with pytest.raises(InputError, match=words):
        parse(text)


@pytest.mark.parametrize(
    ("paths", "measured"),
    [
        ([], "setup.py src/a.py src/a.md docs/src/b.py"),
        (["./"], "setup.py src/a.py src/a.md docs/src/b.py"),
        (["src/"], "src/a.py src/a.md docs/src/b.py"),
        (["./src"], "src/a.py src/a.md"),
        (["!./docs/", "!*.md"], "setup.py src/a.py"),
        (["*.py", "!docs/"], "setup.py src/a.py"),
        (["/src/", "!*.md"], "src/a.py"),
    ],
)
def test_which_paths_are_measured(paths, measured):
    is_measured = matcher(parse(f"auto: {{paths: {paths}}}").auto.paths)
    assert list(filter(is_measured, ["setup.py", "src/a.py", "src/a.md", "docs/src/b.py"])) == measured.split()


def test_a_default_that_is_written_out_to_override_the_top_is_a_change_of_policy():
    text = "dtype: bfloat16\ncases: [{name: a, model: a.py:m, inputs: a.py:i, sizes: {batch: 2}%s}]"
    before, after = (parse_config((text % own).encode(), "drperf.yml", Config) for own in ("", ", dtype: float32"))
    assert before.policy_hash != after.policy_hash
    assert [cases_of(config, "cpu")[0].dtype for config in (before, after)] == ["bfloat16", "float32"]
