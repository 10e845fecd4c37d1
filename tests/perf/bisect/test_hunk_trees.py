from hypothesis import given, settings
from hypothesis import strategies as st

from drperf.perf.bisect.hunk_trees import HunkTrees
from drperf.perf.environments.checkouts import writable_view
from tests.perf.environments.project import Project

TEXT = st.lists(st.sampled_from(["a\n", "b\r\n", "\n", "é\x0c\n", "@@ -1 +1 @@\n", "c"]), max_size=8).map("".join)


def test_each_file_or_run_of_lines_is_a_hunk_that_can_be_applied_alone(tmp_path):
    project = Project(tmp_path / "project")
    base = project.commit({"a b.py": "1\n2\n3\n4\n5\n", "gone": "x", "folder/inner": "x", "data": "\0old"})
    project.git.run("rm", "--quiet", "-r", "folder")
    head = project.commit({"a b.py": "0\n1\n2\n4\nfive\n", "gone": None, "folder": "a file", "data": "\0new"})
    objects = project.git.run("count-objects")

    with writable_view(project.git) as git:
        trees = HunkTrees(git, git.tree(base), git.tree(head), tmp_path / "index", {})
        hunks = [trees.hunk(at) for at in range(trees.split(100))]
        places = [(hunk.file, hunk.line) for hunk in hunks]

        assert places[:3] == [("a b.py", 1), ("a b.py", 3), ("a b.py", 5)]
        assert {file for file, _ in places[3:]} == {"data", "folder", "folder/inner", "gone"}
        assert [hunk.diff for hunk in hunks[2:]] == ["-5\n+five", "", "+a file", "-x", "-x"]
        assert git.read(trees.tree([1]), "a b.py") == b"1\n2\n4\n5\n"
        assert git.read(trees.tree([places.index(("folder", 1))]), "folder") == b"a file"
        assert git.read(trees.tree([0]), "folder/inner") == b"x"
    assert project.git.run("count-objects") == objects


@settings(max_examples=15)
@given(old=TEXT, new=TEXT)
def test_all_of_a_files_hunks_give_its_new_content(tmp_path_factory, old, new):
    folder = tmp_path_factory.mktemp("hunks")
    project = Project(folder / "project")
    base, head = project.commit({"a": old}), project.commit({"a": new, "z": "left out"})

    git = project.git
    trees = HunkTrees(git, git.tree(base), git.tree(head), folder / "index", {})

    assert git.read(trees.tree(range(trees.split(100) - 1)), "a") == new.encode()
