import errno
import os
import re
import sys

import pytest

from drperf.perf.environments.overlay import needing_a_build
from drperf.perf.environments.prepare import prepared
from drperf.perf.git import PathChange, TreeEntry
from drperf.perf.model.comparison import Comparison, Tree
from drperf.perf.model.environment import Environment
from tests.perf.environments.project import TORCH, ask, fault_of, wheel, write

LOWERING = "torch/_inductor/lowering.py"
SPEED = "from torch._inductor.lowering import SPEED; print(SPEED)"
BYTECODE = f"torch/_inductor/__pycache__/lowering.{sys.implementation.cache_tag}.pyc"


def contents(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def test_each_tree_gets_its_own_python_on_the_same_untouched_binaries(project, installed, cache):
    before = contents(installed)
    base = project.git.commit("HEAD")
    head = project.commit({LOWERING: "SPEED = 2\n", "torch/old/__init__.py": None, "torch/new.py": ""})
    found = "import importlib.util as u; print([bool(u.find_spec(n)) for n in ('torch.old', 'torch.new')])"

    with project.sites(base, head, strategy="overlay") as site:
        assert [ask(site(each), SPEED) for each in (base, head)] == ["1", "2"]
        assert [ask(site(each), found) for each in (base, head)] == ["[True, False]", "[False, True]"]
        old, new = (site(each).import_path[0] for each in (base, head))
        assert (new / "torch/lib/libtorch.so").samefile(installed / "lib/libtorch.so")
        assert (old / BYTECODE).samefile(installed.parent / BYTECODE)
        assert (new / BYTECODE).read_bytes() != (old / BYTECODE).read_bytes()
        assert f"built from {base[:12]}. The tree is 1 commit ahead." in site(head).notes[0]

    assert contents(installed) == before
    assert not list(cache.iterdir())


def test_it_works_where_hard_links_do_not(project, installed, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    before, head = contents(installed), project.commit({LOWERING: "SPEED = 2\n"})
    monkeypatch.setattr(os, "link", refuse)
    with project.sites(head, strategy="overlay") as site:
        assert ask(site(head), SPEED) == "2"
    assert contents(installed) == before


def test_a_change_to_the_cpp_below_the_pr_is_refused_by_name(project, installed):
    built = project.git.commit("HEAD")
    lower = project.commit({"torch/csrc/Module.cpp": "int two;", "CMakeLists.txt": ""})
    upper = project.commit({LOWERING: "SPEED = 2\n"})

    with project.sites(lower, upper, strategy="overlay") as site:
        fault = fault_of(site, upper)

    assert (fault.cause, fault.log) == ("infrastructure", "CMakeLists.txt\ntorch/csrc/Module.cpp")
    assert fault.message.startswith("CMakeLists.txt (and 1 more) needs a build")
    assert f"built from {built[:12]}. This tree is 2 commits ahead." in fault.message


def test_a_tree_older_than_the_built_torch_is_refused_where_the_cpp_differs(project, installed):
    old = project.git.commit("HEAD")
    newer = project.commit({"torch/csrc/Module.cpp": "int two;"})
    with project.sites(old, strategy="overlay", commit=newer) as site:
        assert "0 commits ahead and 1 behind" in fault_of(site, old).message


def test_an_unknown_commit_is_found_by_its_sources_and_hides_no_later_cpp(project, installed):
    built = project.git.commit("HEAD")
    write(installed, {"version.py": f"git_version = '{'0' * 40}'\n"})
    cpp = project.commit({"torch/csrc/Module.cpp": "int two;"})
    python = project.commit({LOWERING: "SPEED = 2\n"})
    with project.sites(cpp, python, strategy="overlay") as site:
        assert re.match(f"torch/csrc/Module.cpp needs a build.*built from {built[:12]}", fault_of(site, python).message)

    write(installed.parent, {LOWERING: "SPEED = 'of no commit'\n"})
    with project.sites(cpp, python, strategy="overlay") as site:
        assert "set `environment.commit`" in fault_of(site, python).message


def test_the_merge_bases_wheel_can_be_what_is_overlaid(project, installed, tmp_path):
    base = project.commit({"torch/csrc/Module.cpp": "int two;"})
    head = project.commit({LOWERING: "SPEED = 2\n"})
    wheel(tmp_path / base, "torch", "2.14", {**TORCH, "torch/_C.py": "BUILT = 'two'"})
    with project.sites(base, head, strategy="overlay", wheel=f"{tmp_path}/{{commit}}/*.whl") as site:
        assert ask(site(head), f"import torch; print(torch._C.BUILT); {SPEED}").split() == ["two", "2"]


def test_the_users_own_folder_is_overlaid_from_a_copy(project, installed):
    write(project.folder, {LOWERING: "SPEED = 3\n"})
    before = contents(project.folder)
    alone = Comparison(trees=(Tree(tree="mine"),), cases=(), runner="test")
    with prepared(None, alone, project.python, print, {"mine": project.folder}) as sites:
        site = sites("mine", Environment(strategy="overlay"))
        assert ask(site, SPEED) == "3"
        assert "with uncommitted changes" in site.notes[0]
    assert {file: text for file, (text, _) in contents(project.folder).items()} == {
        file: text for file, (text, _) in before.items()
    }


@pytest.mark.parametrize(
    ("path", "mode", "refused"),
    [
        ("torch/_dynamo/guards.py", "100644", False),
        ("torch/_inductor/kernel/mm.py.jinja", "100644", False),
        ("test/cpp/test.cpp", "100644", False),
        (".github/drperf.yml", "100644", False),
        ("models/encoder.py", "100644", False),
        ("notes/plan.txt", "100644", False),
        ("requirements.txt", "100644", False),
        ("torch/_dynamo/link.py", "120000", True),
        ("torch/_inductor/codegen/prefix.h", "100644", True),
        ("torch/_native/op.py", "100644", True),
        ("torch/csrc/jit/gen.py", "100644", True),
        ("torch/docs/kernel.cpp", "100644", True),
        ("torchgen/gen.py", "100644", True),
        ("tools/autograd/gen_autograd.py", "100644", True),
        ("setup.py", "100755", True),
        ("third_party/cutlass", "160000", True),
        (".ci/docker/ci_commit_pins/triton.txt", "100644", True),
    ],
)
def test_which_changes_need_a_build(path, mode, refused):
    environment = Environment(strategy="overlay", no_build="notes/", pins="requirements.txt")
    assert needing_a_build([PathChange(path, None, TreeEntry(mode, "1"))], environment) == [path] * refused


def test_an_import_hook_that_would_give_both_sides_the_same_torch_is_caught(project, installed):
    hook = f"""
import importlib.machinery, sys
class Redirect:
    def find_spec(self, name, *_):
        return importlib.machinery.PathFinder.find_spec(name, [{str(installed.parent)!r}]) if name == "torch" else None
sys.meta_path.insert(0, Redirect())
"""
    write(installed.parent, {"redirect.py": hook, "redirect.pth": "import redirect"})
    with project.sites("HEAD", strategy="overlay") as site:
        assert "import hook" in fault_of(site, "HEAD").message
