"""The edits of several cases, as one patch."""

import subprocess

from drperf.perf.diagnose.candidates import Candidate, edited_files
from drperf.perf.diagnose.edits import Source
from drperf.perf.diagnose.remedies import reconciled, write_patches
from drperf.perf.diagnose.replies import SourceFile
from drperf.perf.model.case import Case
from drperf.perf.model.diagnosis import Diagnosis, Fix, Obstacle, Remedy

TEXT = "import torch\ndef f(x, n):\n    a = x if n > 4 else x\n    b = x if n != 1 else x\n"
FILES = {"net.py": SourceFile(text=TEXT, is_installed=False)}


def diagnosis(name, line, answer, fix=None):
    edit = Candidate(*next(Source("net.py", TEXT).default_branch(line, "n", answer, True)))
    remedy = Remedy(mode="unbacked", files={} if fix else edited_files([edit], FILES))
    fix = fix or edit.as_fix(Case(name=name, model="m.py:m", inputs="m.py:i"), FILES, None)
    obstacle = Obstacle(kind="data_dependent", file="net.py", line=line, fix=fix)
    return Diagnosis(case=name, name=name, tree="t", runner="cpu", obstacles=[obstacle], remedy=remedy)


def test_edits_of_neighbouring_lines_keep_both_their_imports(tmp_path):
    (tmp_path / "net.py").write_text(TEXT)
    write_patches(tmp_path, reconciled([diagnosis("a", 3, False), diagnosis("b", 4, True), diagnosis("c", 4, True)]))
    subprocess.run(["git", "apply", "fix.patch"], cwd=tmp_path, check=True)
    patched = (tmp_path / "net.py").read_text()
    assert (patched.count("guard_or_false"), patched.count("guard_or_true")) == (2, 2)


def test_an_edit_that_another_case_refused_is_not_verified(tmp_path):
    bounded = diagnosis("b", 3, False, Fix(kind="bound", summary="bound n", verified=True))
    edited, other = reconciled([diagnosis("a", 3, False), bounded])
    write_patches(tmp_path, [edited, other])

    assert other == bounded and not edited.obstacles[0].fix.verified
    assert "the case b shares" in edited.obstacles[0].fix.doubt
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_runs_patch_is_deleted(tmp_path):
    (tmp_path / "fix-login.patch").write_text("mine")
    write_patches(tmp_path, [diagnosis("a", 3, False)])
    write_patches(tmp_path, [])
    assert [each.name for each in tmp_path.iterdir()] == ["fix-login.patch"]
