import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drperf.bot.model.triage_config import OwnRule
from drperf.bot.triage import log
from drperf.bot.triage.log import read_log
from drperf.bot.triage.steps import MAX_FAILURES

EXIT = "##[error]Process completed with exit code 1."


def read(*lines, rules=()):
    stamped = "".join(f"2026-01-02T03:04:05.6789012Z {line}\r\n" for line in lines)
    return read_log([stamped.encode()], [OwnRule(**rule) for rule in rules])


def step(name, *lines):
    return (f"##[group]Run {name}", "##[endgroup]", *lines)


def specific(reading):
    return [failure.line for failure in reading.specific]


@pytest.mark.parametrize(
    "line",
    [
        "FAILED tests/test_a.py::TestA::test_b[x - y] - AssertionError: no",
        "FAILED tests/test_a.py::test_b - AssertionError: it says SKIPPED",
        "FAILED tests/test_net.py::test_get - OSError: Connection reset by peer",
        "ERROR tests/test_a.py - ImportError: no",
        "[gw1] [ 50%] FAILED tests/test_a.py::test_b",
        "tests/test_a.py::test_b FAILED     [ 50%]",
        "FAIL: test_b (tests.test_a.TestA.test_b)",
        "[  FAILED  ] Suite.Name (3 ms)",
        "--- FAIL: TestName (0.00s)",
        "ModuleNotFoundError: No module named 'yaml'",
        "torch._dynamo.exc.Unsupported: call_function",
        "E       assert 1 == 2",
        "+++++++++ Timeout +++++++++",
        "src/a.cpp:3:10: fatal error: b.h: No such file or directory",
        "C:\\src\\a.cpp(12): error C2065: 'x': undeclared identifier",
        'kernel.cu(40): error: identifier "y" is undefined',
        "a.cpp:(.text+0x1d): undefined reference to `f()'",
        "error[E0308]: mismatched types",
        "CMake Error at CMakeLists.txt:5 (find_package):",
        "pkg/a.py:10: error: Incompatible return value type  [return-value]",
        "pkg/a.py:1:8: F401 `os` imported but unused",
        "ERROR: No matching distribution found for nothing==9",
        'ERROR: failed to solve: process "/bin/sh -c make" did not complete successfully: exit code: 2',
        "CONFLICT (content): Merge conflict in a.py",
        "./run.sh: line 4: 123 Segmentation fault      (core dumped) python a.py",
        "./run.sh: line 2: pytest: command not found",
        "##[error]The action 'Test' has timed out after 30 minutes.",
    ],
)
def test_a_failure_of_the_code_is_found(line):
    (failure,) = read("starting", line, EXIT).specific
    assert (failure.line, failure.line_number, failure.infrastructure) == (line, 2, False)


@pytest.mark.parametrize(
    "line",
    [
        "fatal: unable to access 'https://git.test/': Could not resolve host: git.test",
        "error: RPC failed; curl 92 HTTP/2 stream 0 was not closed cleanly",
        "OSError: [Errno 28] No space left on device",
        "requests.exceptions.HTTPError: 503 Server Error: Service Unavailable for url: https://x.test",
        "docker: Error response from daemon: toomanyrequests: You have reached your pull rate limit.",
        "docker: Cannot connect to the Docker daemon at unix:///var/run/docker.sock.",
        "E: Could not get lock /var/lib/dpkg/lock-frontend",
        "##[error]The runner has received a shutdown signal.",
    ],
)
def test_a_failure_of_the_infrastructure_is_told_apart(line):
    assert [(failure.line, failure.infrastructure) for failure in read(line, EXIT).specific] == [(line, True)]


@pytest.mark.parametrize(
    "line",
    [
        "tests/test_a.py::test_value_error PASSED",
        "test_failed_login (tests.TestA) ... ok",
        "XFAIL tests/test_a.py::test_b - RuntimeError: known",
        "g++ -Werror -c error.cpp",
        "a.cpp:3:1: warning: unused variable 'error'",
        "WARNING: Retrying after connection broken by 'ReadTimeoutError'",
        "+ echo 'ERROR: usage'",
        "    raise ValueError('no')",
        "make: *** [Makefile:3: test] Error 1",
        "Error: exit status 1",
        "=== 1 failed, 3 passed in 0.12s ===",
    ],
)
def test_what_names_no_cause_is_never_compared(line):
    reading = read(line, EXIT)
    assert not reading.specific and not reading.explained


def test_every_failure_is_kept_once_and_tests_come_first():
    summary = ["FAILED t.py::test_a - ValueError: a", "FAILED t.py::test_b - KeyError: 'b'"]
    reading = read("\x1b[31mt.py::test_a FAILED\x1b[0m", "E   ValueError: a", "t.py::test_b FAILED", *summary, EXIT)
    assert specific(reading) == [*summary, "E   ValueError: a"]
    assert reading.failures[-1].line == EXIT


def test_a_script_and_a_step_that_passed_are_no_cause():
    script = ("##[group]Run ./test.sh", "./test.sh", "ERROR: only an echo in the script", "##[endgroup]")
    reading = read(*step("setup", "KeyError: 'survived'"), *script, "ValueError: real", EXIT)
    assert specific(reading) == ["ValueError: real"]
    assert [failure.line for failure in reading.failures if failure.generic] == [EXIT, "KeyError: 'survived'"]


def test_an_unknown_script_is_quoted_and_a_later_step_does_not_explain_it():
    upload = step("upload", "##[error]No files were found")
    reading = read(*step("size", "counting", "", "Too large:", "split it up", "", EXIT), *upload)
    assert "Too large:" in [failure.line for failure in reading.failures]
    assert not reading.explained


def test_an_outage_takes_its_aftermath_along_but_not_a_failure_long_after():
    outage, pip = "curl: (6) Could not resolve host: x.test", "ERROR: No matching distribution found for x"
    assert [failure.infrastructure for failure in read(outage, pip, EXIT).specific] == [True, True]
    late = read(outage, *["working"] * 200, "the sums differ", EXIT)
    assert [(f.line, f.infrastructure) for f in late.specific] == [(outage, True), ("the sums differ", False)]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("OSError: /tmp/tmpab12cd34/x.so at 0x7f01", "OSError: /tmp/tmpzz98yy76/x.so at 0x7fee", True),
        ("/a/src/m.cpp:3:1: error: no x", "/b/src/m.cpp:90:7: error: no x", True),
        ("FAILED [1.5s] t.py::a - Late: 310.0115718841 s", "FAILED [22.0s] t.py::a - Late: 309.9000012345 s", True),
        ("src/m.cpp:3:1: error: no x", "src/n.cpp:3:1: error: no x", False),
        ("FAILED t.py::test_1 - X", "FAILED t.py::test_2 - X", False),
        ("FAILED t.py::test_a - KeyError: 1", "FAILED t.py::test_a - TypeError: 1", False),
        ("OSError: cannot open a/b/c.py", "OSError: cannot open a/b/d.py", False),
        ("bert   FAIL: graph_breaks=4, expected=2", "bert   FAIL: graph_breaks=40, expected=2", False),
    ],
)
def test_a_signature_names_the_failure_and_not_the_run(one, other, same):
    assert (read(one).specific[0].signature == read(other).specific[0].signature) == same


def test_the_configs_rules_go_first():
    rules = [
        {"pattern": r"^MISMATCH in (\w+)"},
        {"pattern": "licence server", "kind": "infrastructure"},
        {"pattern": "telemetry", "kind": "ignore"},
    ]
    reading = read("ValueError: a", "ERROR: telemetry", "MISMATCH in conv by 3", "no licence server", EXIT, rules=rules)
    found = [(failure.signature, failure.infrastructure) for failure in reading.specific]
    assert found == [("conv", False), ("no licence server", True), ("ValueError: a", False)]


@pytest.mark.parametrize(("pattern", "why"), [("(", "not a regular expression"), ("x*", "matches an empty line")])
def test_a_rule_that_cannot_work_is_refused(pattern, why):
    with pytest.raises(ValueError, match=why):
        OwnRule(pattern=pattern)


PIECES = [b"KeyError: 1", b"FAILED a.py::b", EXIT.encode(), b"##[group]Run x", b"##[endgroup]", b"\n", b"\r\n", b"\r"]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=40).map(b"".join), st.integers(1, 9))
def test_any_bytes_read_the_same_however_they_are_cut(content, size):
    assert read_log(content[at : at + size] for at in range(0, len(content), size)) == read_log([content])


def test_a_large_log_is_streamed_even_with_no_line_ends():
    def chunks():
        yield from [b"x" * 2**18] * 800
        yield from [b"collected 9 items\n" * 10_000] * 20
        yield b"KeyError: 'last'"

    tracemalloc.start()
    reading = read_log(chunks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [(failure.line, failure.line_number) for failure in reading.failures] == [("KeyError: 'last'", 200_001)]
    assert reading.complete and peak < 10 * 2**20


def test_a_log_past_a_limit_says_so(monkeypatch):
    many = read(*(f"FAILED t.py::test_{number}" for number in range(MAX_FAILURES + 1)))
    assert (len(many.specific), many.complete) == (MAX_FAILURES, False)
    monkeypatch.setattr(log, "MAX_LOG_BYTES", 20)
    long = read_log([b"KeyError: 'first'\n", b"KeyError: 'second'\n"])
    assert (specific(long), long.complete) == (["KeyError: 'first'"], False)


@pytest.mark.parametrize("size", [1, 10_000])
def test_a_group_that_a_script_opens_is_no_step(size):
    lines = [
        *step("setup", "KeyError: 'survived'"),
        *("##[group]Run ./ci.sh", "\x1b[36;1m./ci.sh\x1b[0m", "ERROR: only an echo", "##[endgroup]"),
        "FAILED t.py::test_a",
        *("##[group]Run unit tests", "FAILED t.py::test_b", "##[endgroup]"),
        "FAILED t.py::test_c",
        EXIT,
    ]
    content = "\n".join(lines).encode()
    reading = read_log(content[at : at + size] for at in range(0, len(content), size))
    assert specific(reading) == [f"FAILED t.py::test_{name}" for name in "abc"]


@pytest.mark.parametrize(("tries_left", "infrastructure"), [(0, True), (3, False)])
def test_a_package_is_missing_only_where_pip_reached_its_index(tries_left, infrastructure):
    warning = f"WARNING: Retrying (Retry(total={tries_left}, read=None)) after connection broken by 'SSLError()': /x/"
    reading = read(warning, "ERROR: No matching distribution found for x", EXIT)
    assert {failure.infrastructure for failure in reading.specific} == {infrastructure}


def test_ruffs_fault_is_joined_to_its_place():
    reading = read(
        "F401 [*] `os` imported but unused", " --> a.py:1:8", "  |", "E501 Too long", "  --> a.py:12:9", EXIT
    )
    assert specific(reading) == ["a.py:1:8: F401 [*] `os` imported but unused", "a.py:12:9: E501 Too long"]


def test_a_compose_services_name_is_dropped():
    assert specific(read("web-1  | FAILED t.py::test_a", EXIT)) == ["FAILED t.py::test_a"]


def test_a_rule_that_backtracks_ends_the_reading_and_excuses_nothing():
    reading = read_log([b"KeyError: 'x'\n" + b"a" * 100 + b"!\n"], [OwnRule(pattern="(a|aa)+$")])
    assert ([failure.line for failure in reading.failures], reading.complete) == (["KeyError: 'x'"], False)
