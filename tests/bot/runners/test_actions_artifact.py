import io
import zipfile

import pytest

from drperf.bot.runners import actions_artifact
from drperf.bot.runners.actions_artifact import read_artifact
from drperf.bot.runners.interface import RunnerError
from drperf.perf.model.diagnosis import Diagnosis
from drperf.perf.model.evidence import Round
from drperf.perf.model.job import Ending
from tests.bot.runners.test_actions_shards import case, ticket

JOB = ticket((case("a"),), 1, rounds_each=1).job
(ROUND,) = JOB.rounds


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SOUND = {"round-00001.json": ROUND.model_dump_json(), "ending.json": Ending(settled=True).model_dump_json()}


def test_an_artifact_past_a_limit_is_refused(monkeypatch):
    with pytest.raises(RunnerError, match="larger than 32 MB"):
        read_artifact(bytes(actions_artifact.MAX_PACKED_BYTES + 1), JOB)
    with pytest.raises(RunnerError, match=r"round-1\.json is larger than 16 MB"):
        read_artifact(zipped({"round-1.json": bytes(2**24 + 1)}), JOB)
    monkeypatch.setattr(actions_artifact, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(RunnerError, match="unpacks to more than 1 MB"):
        read_artifact(zipped(SOUND | {"other": bytes(2**20)}), JOB)
    monkeypatch.setattr(actions_artifact, "MAX_FILES", 2)
    with pytest.raises(RunnerError, match="more than 2 files"):
        read_artifact(zipped(SOUND | {"other": ""}), JOB)


def test_only_rounds_and_the_ending_are_read():
    files = SOUND | {"../round-00002.json": "{", "notes.txt": "{"}
    assert read_artifact(zipped(files), JOB) == ([ROUND], Ending(settled=True), [])


def test_a_bad_diagnosis_is_dropped_and_costs_no_round():
    pair = JOB.comparison.pairs[0]
    sound = Diagnosis(case=ROUND.case, name="a", tree=pair.head, base_tree=pair.base, runner="h100")
    changes = [{"tree": "another"}, {"base_tree": None}, {"case": "another"}, {"name": "x" * 2**20}, {"runner": "a100"}]
    texts = ["{", *(sound.model_copy(update=change).model_dump_json() for change in changes)]
    files = SOUND | {f"diagnosis-{number}.json": text for number, text in enumerate(texts)}
    assert read_artifact(zipped(files), JOB) == ([ROUND], Ending(settled=True), [sound])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (zipped(SOUND)[:-30], "not a sound zip"),
        (zipped(SOUND, zipfile.ZIP_BZIP2), "not a sound zip"),
        (zipped(SOUND, zipfile.ZIP_STORED).replace(b"h100", b"h200"), "not a sound zip"),
        (zipped(SOUND | {"round-00002.json": "{"}), "round-00002.json is malformed"),
        (zipped(SOUND | {"ending.json": "[]"}), "ending.json is malformed"),
        (zipped({"round-1.json": ROUND.model_dump_json().replace("h100", "a100")}), "another runner class"),
        (zipped({"round-1.json": Round(id="1", case="x", runner="h100", samples=()).model_dump_json()}), "not have"),
    ],
    ids=["cut off", "bzip2", "altered", "bad round", "bad ending", "another class", "another case"],
)
def test_one_bad_file_discredits_the_artifact(content, reason):
    with pytest.raises(RunnerError, match=reason):
        read_artifact(content, JOB)
