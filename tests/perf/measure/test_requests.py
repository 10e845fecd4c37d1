import pytest

from drperf.perf.config import Policy, Selection, parse_config, select_cases
from drperf.perf.environments.site import Unusable
from drperf.perf.errors import InputError
from drperf.perf.measure.requests import requests_of, with_dynamic_traffic

CLEAN = [{"batch": 4, "seq": 128}, {"batch": 1, "seq": 1024}]


def case_of(keys="", top=""):
    config = f"{top}\ncases:\n  - {{name: a, model: 'a.py:model', inputs: 'a.py:inputs', {keys}}}"
    config += "\n  - {name: b, model: 'a.py:model', inputs: 'a.py:inputs', sizes: {batch: 2, seq: 2}}"
    case, _ = select_cases(parse_config(config.encode(), "drperf.yml", Policy), Selection(), "cpu")
    return case


def read(tmp_path, content, keys=""):
    (tmp_path / "sizes").write_bytes(content if isinstance(content, bytes) else content.encode())
    return requests_of(case_of(f"sizes: {{batch: 8, seq: 32}}, traffic: sizes, {keys}"), tmp_path)


def test_ranges_give_the_same_seeded_requests_and_make_their_sizes_dynamic(tmp_path):
    case = case_of(
        "traffic: {batch: {max: 64}, seq: {min: 10, max: 40}}, dynamic: {seq: {multiple_of: 5}}, requests: 200"
    )

    requests = requests_of(case, tmp_path)

    assert (case.sizes, set(case.dynamic), len(requests)) == ({"batch": 33, "seq": 25}, {"batch", "seq"}, 200)
    assert [each["batch"] for each in requests[:2]] == [10, 11]
    assert {each["seq"] for each in requests} == set(range(10, 41, 5))


def test_traffic_at_the_top_applies_to_the_sizes_that_a_case_has():
    top = "traffic: {batch: {max: 4}, seq: {max: 9}}"

    assert list(case_of("sizes: {batch: 2}", top).traffic) == ["batch"]
    assert case_of("sizes: {width: 2}", top).key == case_of("sizes: {width: 2}").key
    with pytest.raises(InputError, match=r"traffic: `bacth` is not in `sizes`\. Did you mean `batch`"):
        case_of("", "traffic: {bacth: {max: 4}}")
    assert case_of("sizes: {batch: 2}, traffic: null", top).key == case_of("sizes: {batch: 2}").key


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("traffic: {batch: {min: 9, max: 4}}", "drperf.yml:3: cases[0].traffic.batch: `min` is 9 and `max` is 4"),
        ("traffic: {batch: {min: 1, mx: 4}}", "Did you mean `max`?"),
        ("traffic: {batch: {max: 99}}, dynamic: {batch: {max: 64}}", "traffic.batch: 99 is over its `max` of 64"),
        ("sizes: {batch: 2}, traffic: {bacth: {max: 4}}", "traffic: `bacth` is not in `sizes`. Did you mean `batch`?"),
        ("optimizer: adam", "Add `phase: training`"),
        ("traffic: ../sizes.csv", "outside the repository"),
    ],
)
def test_a_mistake_in_the_config_is_named(keys, said):
    with pytest.raises(InputError) as raised:
        case_of(keys)
    assert said in str(raised.value) and "traffic.str" not in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        "batch,seq\n4,128\n1,1024\n",
        "Requests of Monday\n\nTime;Seq;Batch\r\n9:00;128;4\r\n;;\r\n9:01;1024,0;1".encode("utf-16"),
        "\ufeffbatch\tseq\n4\t128\nbatch\tseq\n1\t1024",
        '{"batch": 4, "seq": 128, "user": "a"}\n\n{"seq": 1024.0, "Batch": "1"}\n',
        '```json\n// Monday\n[{"batch": 4, "seq": 128}, {"batch": 1, "seq": 1024}]\n```',
    ],
)
def test_a_file_is_read_as_users_save_it(tmp_path, content):
    assert read(tmp_path, content) == CLEAN


def test_the_sizes_that_a_file_varies_become_dynamic():
    case = case_of("sizes: {batch: 8, seq: 32, width: 4}, traffic: sizes")

    assert set(with_dynamic_traffic(case, [each | {"width": 4} for each in CLEAN]).dynamic) == {"batch", "seq"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        ("batch,seq_len\n1,2", "has `seq_len` and no `seq`"),
        ("batch,seq\n", "has no requests"),
        ("bach,len\n1,2", "Did you mean `batch`?"),
        ('batch,seq\n4,"1,024"', "line 2, `seq`: '1,024' is not a size"),
        ("batch,seq\n4,1,024", "line 2 has 3 values"),
        ("batch,seq\n4,2\n3", "line 3, `seq` has no value"),
        ("batch,seq\n0,2", "request 1 has batch=0"),
        ('{"batch": 4}\n{"user": 2}', "request 2, `batch` has no value"),
        ('{"batch": 4}\n{"batch": 2, "seq": 2}', "request 2 has `seq`"),
        ("batch\n" + "1\n" * 10_001, "over 10,000 requests"),
    ],
    ids=lambda each: each[:20],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, said):
    with pytest.raises(Unusable) as raised:
        read(tmp_path, content)
    assert (raised.value.fault.cause, said in raised.value.fault.message) == ("bad_case", True), raised.value


def test_requests_takes_the_first_of_a_long_file(tmp_path):
    assert len(read(tmp_path, "batch\n" + "1\n" * 20_000, "requests: 50")) == 50


def test_a_link_out_of_the_tree_is_not_read(tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "private").write_text("batch\nsecret")
    (tmp_path / "tree" / "sizes").symlink_to(tmp_path / "private")

    with pytest.raises(Unusable, match="is not a file in this tree"):
        requests_of(case_of("sizes: {batch: 8}, traffic: sizes"), tmp_path / "tree")
