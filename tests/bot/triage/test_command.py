import gzip
import json

import pytest
from click.testing import CliRunner

from benchmarks.triage_logs import TARGET, examples
from drperf.bot.cli.triage import command
from drperf.perf.errors import InputError

LOG = "ValueError: naïve \x1b]0;title\x07\nOOPS\n##[error]Process completed with exit code 1.\n"


@pytest.fixture
def triage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments):
        (tmp_path / "job.log").write_bytes(content)
        return CliRunner().invoke(command, ["job.log", *arguments], catch_exceptions=False)

    return run


def test_it_lists_the_failures_and_writes_them_as_json(triage, tmp_path):
    result = triage(LOG.encode(), "--json", "out.json")
    assert result.exit_code == 0
    assert "line 1, python\n  ValueError: naïve" in result.output and "\x1b" not in result.output
    first, last = json.loads((tmp_path / "out.json").read_text())["failures"]
    assert first["line"].startswith("ValueError") and first["signature"] and first["infrastructure"] is False
    assert last["generic"]


@pytest.mark.parametrize(
    "content",
    [LOG.encode("utf-8-sig"), LOG.encode("utf-16"), gzip.compress(LOG.encode(), mtime=0)]
    + [LOG.replace("\n", end).encode() for end in ("\r\n", "\r")],
)
def test_a_log_reads_the_same_however_it_was_saved(triage, content):
    clean = triage(LOG.encode(), "--json", "-").output
    assert triage(content, "--json", "-").output == clean
    assert CliRunner().invoke(command, ["-", "--json", "-"], input=content).output == clean


def test_it_takes_rules_from_the_checkouts_config(triage, tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/drperf.yml").write_text("triage: {rules: [{pattern: ^OOPS, kind: infrastructure}]}")
    assert "line 2, config (infrastructure)\n  OOPS" in triage(LOG.encode()).output


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        (b"PK\x03\x04", (), "zip archive"),
        (b"\x7fELF\0\0", (), "not text"),
        (gzip.compress(LOG.encode(), mtime=0)[:30], (), "cannot be read"),
        (b"", ("--json", "job.log"), "the log itself"),
        (b"", ("--config", "none.yml"), "none.yml: cannot be read"),
    ],
)
def test_bad_input_is_refused_with_its_cause(triage, content, arguments, cause):
    with pytest.raises(InputError, match=cause):
        triage(content, *arguments)


def test_the_marked_line_of_real_logs_is_among_the_first_three(shared_data):
    logs = examples(shared_data / "ci-logs")
    assert sum(example.found for example in logs) >= TARGET * len(logs) > 0
