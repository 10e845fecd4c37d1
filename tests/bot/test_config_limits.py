"""Configs come from PRs, so whatever one holds gives a config or a message, and soon."""

import contextlib
import typing

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from drperf.bot.model.config import Config
from drperf.bot.model.path_filter import matcher
from drperf.perf.config import Selection, parse_config, select_cases
from drperf.perf.config.document import write_document
from drperf.perf.errors import InputError
from drperf.perf.model.case import Case

ENTRY = {"name": "a", "model": "a.py:model", "inputs": "a.py:inputs", "sizes": {"batch": 8}}


def parse(text):
    return parse_config((text if isinstance(text, str) else yaml.safe_dump(text)).encode(), "drperf.yml", Config)


def sized(**sizes):
    return {"cases": [ENTRY | {"sizes": {name: list(range(2, count + 2)) for name, count in sizes.items()}}]}


REFUSED = {
    "larger than 1 MB": "#" * 2**20 + "\n",
    "nested over 32": "[" * 40 + "]" * 40,
    "nest": "[" * 500_000,
    "levels deep": "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 40)),
    "aliases are expanded": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 50}]",
    "100,000 values": "a0: &a0 {x: 1}\n"
    + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 9)),
    "alias of nothing": "auto: {paths: [*py]}",
    "read as a YAML tag": "modes: !!bool x",
    "number that is too long": "modes: 0x" + "f" * 5000,
    "has a NUL": 'env: {A: "\\0"}',
    "Unicode|surrogate": 'env: {A: "\\ud800"}',
    "Indent with spaces": "cases:\n\t- a",
    "Remove the code fence": "```yaml\nmodes: backed\n```",
    "name: .* 200": {"cases": [ENTRY | {"name": "a" * 201}]},
    "over 365 days": "timeout: 400d",
    "cannot name a variable": "env: {A=B: 1}",
    "sizes: gives over 5,000 cells": sized(a=100, b=100, c=100, d=100, e=100),
    "gives 5,200 cells": sized(batch=50, seq=26) | {"modes": ["backed", "unbacked", "static", "eager"]},
    "settings come to over 8 MB": sized(batch=100) | {"args": {"a": "x" * 100_000}},
    "over 400 characters": sized(**{"s" * 400: 1}),
    "over 1,000 names": {"skip": [{"case": "a", "reason": "b"}] * 1001},
    "200 wildcards": {"skip": [{"case": "*" * 201, "reason": "b"}]},
    "paths: has over 500": f"auto: {{paths: [{'a, ' * 501}]}}",
    "takes too long": "triage: {rules: [{pattern: '%s(?!)'}]}" % ("(|)" * 60),
    "repeats": "triage: {rules: [{pattern: '(|){40}(?!)a{999}'}]}",
    "Did you mean `compile`": "Compile: {}",
    "belongs under `thresholds`": "latency: 3%",
    "write inductor.freezing": "torch_config: {inducter.freezing: true}",
    "Did you mean `batch`": {"cases": [ENTRY | {"dynamic": ["bach"]}]},
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_past_a_limit_or_no_text_is_refused(message):
    with pytest.raises(InputError, match=message):
        parse(REFUSED[message])


def test_a_large_config_with_aliases_is_within_the_limits():
    entries = "".join(f"- {{<<: *a, name: m{n}}}\n" for n in range(499))
    config = parse(f"cases:\n- &a {{name: a, model: a.py:m, inputs: a.py:i, sizes: {{batch: 8}}}}\n{entries}")
    assert len(config.cases) == 500


def test_an_accent_saved_apart_from_its_letter_names_the_same_case():
    config = parse({"cases": [ENTRY | {"name": "mode\u0300le"}], "skip": [{"case": "mod\xe8le", "reason": "slow"}]})
    (case,) = select_cases(config, Selection(only=["mod\xe8le"]), "cpu")
    assert case.running_modes == ()


def test_a_pattern_that_backtracks_holds_nothing_up():
    config = parse({"cases": [ENTRY | {"name": "a" * 99 + "!"}], "auto": {"paths": ["*a" * 6 + "*[bc]"]}})
    assert not matcher(config.auto.paths)("a" * 100)
    with pytest.raises(InputError, match="takes too long"):
        select_cases(config, Selection(pattern="(a|aa)+$"), "cpu")


def places(annotation=Config, wrap=lambda value: value):
    """Every key of the schema, with a function that gives a config in which a value stands beside that key."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name, wrap
            yield from places(field.annotation, lambda value, name=name: wrap({name: value}))
    inside = {tuple: lambda value: wrap([value]), dict: lambda value: wrap({"batch": value})}.get(origin, wrap)
    for argument in arguments:
        yield from places(argument, inside)


def test_a_typo_in_any_key_gets_that_key():
    every = list(places())
    assert {"hint", "pattern", "queue_timeout", "until", "fullgraph"} <= {name for name, _ in every}
    for name, wrap in every:
        for typo in (name + name[-1], name.title(), name.replace("_", "-") + "_"):
            with pytest.raises(InputError) as refused:
                parse(wrap({typo: 1}))
            assert str(refused.value).splitlines()[0].endswith(f"{typo}: unknown key. Did you mean `{name}`?")


_words = ["a.py:f", "backed", "huggingface", "batch", "3%", "0.00000001%", "150.123456789%", "0.01ms", "*", "", "!"]
_leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.text() | st.sampled_from(_words)
_values = st.recursive(
    _leaves, lambda v: st.lists(v, max_size=2) | st.dictionaries(_leaves, v, max_size=2), max_leaves=3
)


@settings(max_examples=200)
@given(st.sampled_from(list(places())), _values)
def test_any_value_of_any_key_is_refused_or_gives_cases_that_read_back(place, value):
    name, wrap = place
    given = wrap({name: value})
    entry = given["cases"][0] if name != "cases" and "cases" in given else {}
    try:
        config = parse(yaml.safe_dump(given | {"cases": [ENTRY | entry]}, sort_keys=False))
    except InputError as error:
        assert str(error).startswith("drperf.yml")
        return
    assert parse(write_document(config.model_dump(mode="json", exclude_unset=True))).policy_hash == config.policy_hash
    for case in select_cases(config, Selection(), "cpu"):
        assert Case.model_validate_json(case.model_dump_json()).key == case.key


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"[]{},:-?|>#'\"\n\t %=~", "&a ", "*a", "<<: ", "!!str ", "a: ", "---\n", "0b_", "1:2"]))
)
def test_any_yaml_gives_a_config_or_a_message(pieces):
    with contextlib.suppress(InputError):
        assert isinstance(parse("".join(pieces)), Config)
