import pytest

from drperf.perf.git import Git
from drperf.perf.model.environment import Environment
from drperf.perf.model.sameness import Dependencies
from drperf.perf.sameness.touches import Changes
from drperf.perf.sameness.used_code import used_code
from tests.bot.cli.project import Project

NET = '''\
"""A model."""
STEPS = 2

class Net:
    def forward(self, x, scale=1):
        def inner():
            return 1
        return x

    def rows(self):
        yield 1

def spare():
    return 0
'''
BASE = {"pkg/net.py": NET, "pkg/other.py": "A = 1\n", "data/table.json": "1", "stages/a.cfg": "", "README.md": ""}
USED = {
    "functions": {"pkg/net.py": ("Net", "Net.forward")},
    "read": ("data/table.json", "FAST", "cache"),
    "listed": ("stages",),
    "modules": {"": ("pkg", "numpy"), "pkg": ("net",)},
    "named": ("override.bin",),
}


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("return x", "return (\n x  # a comment\n)", True),
        ('"""A model."""', "", True),
        ("return 0", "return 5", True),
        ("return 1", "return 5", True),
        ("yield 1", "yield 5", True),
        ("\n", "\r\n", True),
        ("return x", "return -x", False),
        ("STEPS = 2", "STEPS = 2.0", False),
        ("scale=1", "scale=2", False),
        ("def spare():", "@register\ndef spare():", False),
        ("def spare():", "def spare(table=load()):", False),
        ("yield 1", "return [1]", False),
        ("return 0", "nonlocal missing", False),
        ("return 0", "return (", False),
    ],
)
def test_only_code_that_ran_counts(old, new, is_same):
    before, after = (used_code(text.encode(), {"Net.forward"}) for text in (NET, NET.replace(old, new)))
    assert (before == after) == is_same


def touched(tmp_path, files, environment=None, **used):
    project = Project(tmp_path)
    project.commit("Base", BASE)
    for path in (path for path, text in files.items() if text is None):
        (project.path / path).unlink()
    project.commit("Change", {path: text for path, text in files.items() if text is not None})
    changes = Changes(Git(project.path))
    found = changes.touches(
        Dependencies(**USED | used), Environment(**environment or {}), "HEAD~^{tree}", "HEAD^{tree}"
    )
    return {touch.kind for touch in found}


@pytest.mark.parametrize(
    ("files", "used", "kinds"),
    [
        ({"README.md": "More", "docs/new.md": "", "notes.txt": "", "tests/test_new.py": "A = 1"}, {}, set()),
        ({"pkg/other.py": "A = 2", "pkg/net.py": NET.replace("A model", "The model"), "numpy.md": ""}, {}, set()),
        ({"pkg/net.py": NET.replace("A model", "The model")}, {"documented": ("pkg/net.py",)}, {"code"}),
        ({"pkg/net.py": f"{NET}# fast\n"}, {"read": ("pkg/net.py",)}, {"data"}),
        ({"pkg/net.py": None}, {}, {"code"}),
        ({"numpy.py": ""}, {}, {"code"}),
        ({"pkg/net/__init__.py": ""}, {}, {"code"}),
        ({"pkg/__init__.py": ""}, {}, {"code"}),
        ({"data/table.json": "2"}, {}, {"data"}),
        ({"FAST": ""}, {}, {"data"}),
        ({"cache/deep/file": ""}, {}, {"data"}),
        ({"stages/b.cfg": ""}, {}, {"data"}),
        ({"stages/a.cfg": "only its name was listed"}, {}, set()),
        ({"weights/override.bin": ""}, {}, {"data"}),
        ({"anything.bin": ""}, {"unseen": ("native",)}, {"data"}),
        ({"stages/a.cfg": "1", "README.md": "More"}, {"sees_native_reads": False}, {"data"}),
        ({"README.md": "More"}, {"sees_native_reads": False}, set()),
        ({"pkg/other.py": "A = 2"}, {"is_open": True}, {"code"}),
        ({"pkg/other.py": "A = 1  # a comment"}, {"is_open": True}, set()),
        ({"data/.gitattributes": "* eol=crlf"}, {}, {"environment"}),
    ],
)
def test_what_a_change_touches(tmp_path, files, used, kinds):
    assert touched(tmp_path, files, **used) == kinds


@pytest.mark.parametrize(
    ("path", "environment"),
    [("requirements.txt", {"pins": "requirements.txt"}), ("aten/op.cpp", {"strategy": "overlay"})],
)
def test_a_change_to_what_is_installed_touches_every_cell(tmp_path, path, environment):
    assert touched(tmp_path, {path: "1"}, environment) == {"environment"}
