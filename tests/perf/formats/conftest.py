import json

import pytest

from drperf.perf.diff.compare import DiffOptions, judge_files
from drperf.perf.formats.read import read_saved


@pytest.fixture
def saved(tmp_path):
    """Reads bytes, text or a JSON value as a result file."""

    def saved(content):
        path = tmp_path / "results"
        content = content if isinstance(content, bytes | str) else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_saved(path)

    return saved


@pytest.fixture
def verdicts(saved):
    """Compares two files, and gives each verdict but `unchanged` by benchmark and metric."""

    def verdicts(old, new):
        findings = judge_files(saved(old), saved(new), ("old", "new"), DiffOptions()).findings
        return {(f.cell, f.metric): f.verdict for f in findings if f.verdict != "unchanged"}

    return verdicts
