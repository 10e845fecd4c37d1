import pytest

from drperf.perf.git import Git
from drperf.perf.model.comparison import Comparison, Pair, Tree
from drperf.perf.model.job import Job
from drperf.perf.model.sameness import Dependencies, ProgramRecord
from drperf.perf.sameness.kept import kept_records
from tests.bot.cli.project import Project
from tests.perf.judge.lab import case

JOB = Job(comparison=Comparison(trees=(), cases=(), runner="local-cpu"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = Project(tmp_path)
    project.commit("Base", {".gitignore": "local.json\n", "local.json": "1"})
    return project


def tip(project):
    git = Git(project.path)
    return Tree(tree=git.tree("HEAD"), commit=git.commit("HEAD"))


def keep(project):
    record = ProgramRecord(tree=tip(project).tree, mode="backed", dependencies=Dependencies(read=("local.json",)))
    with kept_records(JOB, Git(project.path)) as kept:
        kept.add(case(), record, tip(project))


def known(project):
    with kept_records(JOB, Git(project.path)) as kept:
        return len(list(kept.candidates(case(), "backed", tip(project))))


def test_a_record_serves_its_descendants_and_no_other_branch(project):
    project.git("switch", "--quiet", "--create", "topic")
    project.commit("Unmerged", {"a.txt": ""})
    keep(project)
    project.commit("On top", {"b.txt": ""})
    assert known(project) == 1

    project.git("switch", "--quiet", "main")
    assert known(project) == 0


def test_a_record_lapses_with_a_variable_or_an_ignored_file_that_it_read(project, monkeypatch):
    keep(project)
    with monkeypatch.context() as patch:
        patch.setenv("MY_KERNELS", "fast")
        assert known(project) == 0
    assert known(project) == 1

    project.write({"local.json": "22"})
    assert known(project) == 0


def test_only_a_recorded_merge_base_keeps_its_compiled_code_and_only_if_compile_time_is_not_judged(project):
    base, quick = tip(project), case(metrics=("latency",))
    project.commit("Head", {"a.txt": ""})
    head = tip(project)
    pair = Pair(base=base.tree, head=head.tree, merge_base=base.tree)
    job = Job(comparison=Comparison(trees=(base, head), pairs=(pair,), cases=(), runner="local-cpu"))

    def folder(of, tree):
        with kept_records(job, Git(project.path)) as kept:
            return kept.compile_cache(of, "backed", tree.tree)

    assert folder(quick, base) is None
    record = ProgramRecord(tree=base.tree, mode="backed", dependencies=Dependencies(read=("local.json",)))
    with kept_records(job, Git(project.path)) as kept:
        for each in (quick, case()):
            kept.add(each, record, base)

    assert folder(quick, base).is_dir()
    assert (folder(quick, head), folder(case(), base)) == (None, None)
    project.write({"local.json": "22"})
    assert folder(quick, base) is None
