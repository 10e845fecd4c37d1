import pytest
from pydantic import ValidationError

from drperf.perf.environments.changes import environment_changes, uninstalled_compiler
from drperf.perf.git import Git
from drperf.perf.model.environment import Environment

TRITON = ".ci/docker/ci_commit_pins/triton.txt"


def test_pins_and_submodules_are_named_from_a_blobless_mirror(project, tmp_path):
    def commit(submodule, files):
        project.commit(files)
        project.git.run("update-index", "--add", "--cacheinfo", f"160000,{submodule * 40},third_party/cutlass")
        return project.git.run("commit-tree", "-m", "change", project.git.run("write-tree"))

    base = commit("a", {"requirements.txt": "Num_Py==1.0 \\\n  --hash=sha256:1\nsame==1\ngone", TRITON: "c" * 12})
    head = commit("b", {"requirements.txt": "same==1  # why\nnum-py==2.0\nnew>=3", TRITON: "d" * 12, "a.py": ""})
    project.git.run("branch", "base", base)
    project.git.run("branch", "head", head)
    project.git.run("config", "uploadpack.allowFilter", "true")
    project.git.run(
        "clone", "--quiet", "--bare", "--filter=blob:none", f"file://{project.folder}", f"{tmp_path}/mirror"
    )

    assert environment_changes(Git(tmp_path / "mirror"), base, head, Environment(pins="requirements.txt")) == (
        f"The pin in {TRITON} changes from cccccccccccc to dddddddddddd.",
        "The pin of gone in requirements.txt is removed.",
        "The pin of new in requirements.txt is added at >=3.",
        "The pin of num-py in requirements.txt changes from 1.0 to 2.0.",
        "The submodule third_party/cutlass changes from aaaaaaaaaaaa to bbbbbbbbbbbb.",
        f"The change to {TRITON} is not measured: only what environment.pins lists is installed.",
    )


def test_only_the_dependencies_of_a_pyproject_count(project):
    text = '[project]\nversion = "{}"\ndependencies = ["torch=={}"]'
    first, second, third = (project.commit({"pyproject.toml": text.format(*each)}) for each in ("11", "21", "22"))
    assert environment_changes(project.git, first, second, Environment()) == ()
    assert (
        "torch in pyproject.toml changes from 1 to 2"
        in environment_changes(project.git, second, third, Environment())[0]
    )


@pytest.mark.parametrize(
    ("path", "old", "new", "settings", "named"),
    [
        ("requirements.txt", "torch==2.12.0", "Torch == 2.13.0+cpu  # new", {}, "torch 2.13.0+cpu"),
        ("uv.lock", *(f'[[package]]\nname = "triton"\nversion = "{v}"' for v in (3.1, 3.2)), {}, "triton 3.2"),
        (TRITON, "c" * 12, "d" * 12, {"strategy": "overlay"}, "triton dddddddddddd"),
        ("requirements.txt", "torch==2.12.0", "torch==2.13.0", {"strategy": "overlay"}, None),
        ("requirements.txt", "torch==2.12.0", "torch==2.13.0", {"pins": "requirements.txt"}, None),
        ("requirements.txt", "torch==2.12.0", "torch==2.12.0 ; os_name == 'posix'", {}, None),
        ("requirements.txt", "torch>=2.11", "torch>=2.12", {}, None),
        ("requirements.txt", "torch", "torch==2.13.0", {}, None),
        ("requirements.txt", "torch==2.13.0\nruff==1", "torch==2.13.0\nruff==2", {}, None),
        ("requirements-docs.txt", "torch==2.12.0", "torch==2.13.0", {}, None),
        ("examples/requirements.txt", "torch==2.12.0", "torch==2.13.0", {}, None),
    ],
)
def test_a_new_exact_pin_of_the_compiler_that_nothing_installs_is_named(project, path, old, new, settings, named):
    base, head = project.commit({path: old}), project.commit({path: new})

    assert uninstalled_compiler(project.git, base, head, Environment(**settings)) == (named and f"{named} in {path}")


def test_a_long_list_is_cut_short(project):
    base = project.commit({})
    head = project.commit({"pins.txt": "".join(f"p{number}==1\n" for number in range(500))})
    sentences = environment_changes(project.git, base, head, Environment(pins="pins.txt"))
    assert (len(sentences), sentences[-1]) == (21, "At least 480 more pins change.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "build"}, "`build` is missing"),
        ({"build": "make"}, "`build` is for `strategy: build`"),
        ({"strategy": "wheel", "wheel": "torch.whl"}, "both sides would get the same wheel"),
        ({"strategy": "wheel", "wheel": "{sha}.whl"}, "{sha} stands for nothing"),
        ({"strategy": "overlay", "commit": "main"}, "could move"),
        ({"install": "make"}, "`install` needs `pins`"),
        ({"pins": "../requirements.txt"}, "from the repository's root"),
    ],
)
def test_settings_that_cannot_work_say_why(settings, message):
    with pytest.raises(ValidationError) as raised:
        Environment(**settings)
    assert message in str(raised.value)
