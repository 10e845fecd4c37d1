import contextlib
import datetime

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from drperf.perf.config import Policy, parse_config
from drperf.perf.config.schema import CaseEntry
from drperf.perf.errors import InputError
from drperf.perf.units import parse_duration, parse_fraction

ENCODER = "cases:\n  - name: encoder\n    model: b/e.py:model\n    inputs: b/e.py:inputs\n    sizes: {batch: 8}\n"


def parse(text):
    return parse_config(text.encode() if isinstance(text, str) else text, "drperf.yml", Policy)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold: {}", "drperf.yml:1: treshold: unknown key. Did you mean `thresholds`?"),
        (ENCODER + "    dinamic: [batch]", "drperf.yml:6: cases[0].dinamic: unknown key. Did you mean `dynamic`?"),
        ("compile: {fullgrap: true}", "compile.fullgrap: unknown key. Did you mean `fullgraph`?"),
        (ENCODER + "    dynamic: {batch: {maks: 4}}", "cases[0].dynamic.batch.maks: unknown key. Use one of: check,"),
        ("modes: [backed, unbaked]", "modes[1]: 'unbaked' is not allowed. Did you mean `unbacked`?"),
        ("thresholds: {latency: 3}", "thresholds.latency: 3 is not a percentage; write it like 3%."),
        ("thresholds: {latency: 3.5}", "thresholds.latency: 3.5 is not a percentage; write it like 3%."),
        ("timeout: soon", "timeout: 'soon' is not a duration"),
        ("cases:\n  - {name: a, model: 'a.py:m'}", "drperf.yml:2: cases[0]: `inputs` is missing; add a line like"),
        (ENCODER.replace("e.py:model", "e.model"), "cases[0].model: 'b/e.model' does not name a function"),
        (ENCODER.replace("b/e.py:model", "../e.py:model"), "../e.py is outside the repository"),
        (ENCODER.replace("8", "many"), "drperf.yml:5: cases[0].sizes.batch: expected a whole number, not 'many'."),
        (ENCODER + "    dynamic: [seq]", "cases[0].dynamic: `seq` is not in `sizes`"),
        (ENCODER + "    dynamic: {batch: {max: 4}}", "cases[0].dynamic.batch: 8 is over its `max` of 4"),
        (ENCODER + ENCODER[7:], "cases[1]: `encoder` is defined by drperf.yml: cases[0] too"),
        ("cases: [{suite: hugginface}]", "Did you mean `huggingface`?"),
        ("cases: [{suite: huggingface, only: [BertForMaskedLm]}]", "Did you mean `BertForMaskedLM`?"),
        ("quarantine: [{case: a, reason: noisy}]", "quarantine[0].until: is missing"),
        ("torch_config: {freezing: true}", "write dynamo.freezing or inductor.freezing"),
        ("modes: backed\nmodes: static", "drperf.yml:2: `modes` is given on line 1 too"),
        ("cases:\n\t- a", "drperf.yml:2: is not valid YAML"),
        ("- a", "expected a mapping"),
        ("a: &a [*a]", "an alias holds itself"),
        ("# caf\xe9".encode("latin-1"), "drperf.yml:1: is not UTF-8"),
        ("\n".encode("utf-8-sig") + b"# \xe9", "drperf.yml:2: is not UTF-8"),
    ],
)
def test_a_mistake_gets_the_file_the_key_and_the_fix(text, message):
    with pytest.raises(InputError) as refused:
        parse(text)

    assert message in str(refused.value)


def test_aliases_cannot_blow_up():
    levels = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    levels += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 10)]

    with pytest.raises(InputError, match="once its aliases are expanded"):
        parse("\n".join(levels))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    assert parse(ENCODER.replace("\n", "\r\n").replace("/", "\\").encode(encoding)) == parse(ENCODER)


def test_a_config_pasted_with_no_break_spaces_reads_the_same():
    assert parse(ENCODER.replace(" ", "\N{NO-BREAK SPACE}")) == parse(ENCODER)


def test_a_quarantine_holds_through_its_last_day():
    policy = parse("quarantine: [{case: encoder, reason: noisy, until: 2027-01-31}]")

    assert [q.case for q in policy.quarantine_on(datetime.date(2027, 1, 31))] == ["encoder"]
    assert policy.quarantine_on(datetime.date(2027, 2, 1)) == ()


def test_units():
    assert [parse_fraction(text) for text in ("3%", "2,5 %", 0.03, "150%")] == [0.03, 0.025, 0.03, 1.5]
    assert [parse_duration(text) for text in (90, "90s", "10 min", "1h30m")] == [90, 90, 600, 5400]


_keys = st.sampled_from([*Policy.model_fields, *CaseEntry.model_fields, "batch", "max", "latency"])
_leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("a.py:f")
_documents = st.recursive(
    _leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_keys, inner, max_size=4)
)


@given(st.binary(max_size=40) | _documents.map(yaml.safe_dump))
def test_any_file_gives_a_policy_or_a_message(content):
    with contextlib.suppress(InputError):
        assert isinstance(parse(content), Policy)
