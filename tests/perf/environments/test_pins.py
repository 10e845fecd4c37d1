import pytest

from drperf.perf.environments.changes import environment_changes
from drperf.perf.environments.pins import pinned
from drperf.perf.environments.site import Unusable
from drperf.perf.model.environment import Environment
from tests.perf.environments.project import ask, fault_of, wheel

VERSION = "import pinned, pytest; print(pinned.VERSION)"


def test_a_changed_pin_gets_another_environment_and_other_changes_do_not(project, tmp_path):
    for version in "12":
        wheel(tmp_path / "wheels", "pinned", version, {"pinned.py": f"VERSION = {version}"})
    pin = f"--find-links {tmp_path}/wheels\npinned=="
    base, unrelated = project.commit({"requirements.txt": f"{pin}1"}), project.commit({"case.py": ""})
    bumped, wrong = (project.commit({"requirements.txt": f"{pin}{version}"}) for version in "23")

    with project.sites(base, unrelated, bumped, wrong, pins="requirements.txt") as site:
        assert [ask(site(each), VERSION) for each in (base, bumped)] == ["1", "2"]
        assert site(base).python == site(unrelated).python != site(bumped).python
        fault = fault_of(site, wrong)

    assert fault.cause == "load"
    assert "pinned==3" in fault.message


def test_a_build_stands_on_pins_that_a_command_of_ones_own_installs(project):
    commit = project.commit({"pins/triton.txt": "7", "other": ""})
    packages = '$(echo "$VIRTUAL_ENV"/lib/*/site-packages)'
    install = f'test ! -e other && echo "VERSION = $(cat pins/triton.txt)" > "{packages}/pinned.py"'
    build = "python -c 'import pinned; print(\"WITH =\", pinned.VERSION)' > made.py"
    with project.sites(commit, pins="pins/*.txt", install=install, strategy="build", build=build) as site:
        assert ask(site(commit), f"import made; print(made.WITH); {VERSION}").split() == ["7", "7"]


def for_pip(project, files, **settings):
    """The requirements that pip is given."""
    pins = pinned(project.git, project.commit(files), Environment(pins=list(files), **settings))
    return b"".join(pins.values()).decode().splitlines()


def test_a_pyproject_installs_its_dependencies_and_other_edits_to_it_keep_the_environment(
    project, tmp_path, monkeypatch
):
    monkeypatch.setenv(
        "PIP_FIND_LINKS", str(wheel(tmp_path / "wheels", "pinned", "1", {"pinned.py": "VERSION = 1"}).parent)
    )
    text = '[project]\nname = "mine"\nversion = "{}"\ndependencies = {}\n'
    base = project.commit({"pyproject.toml": text.format(1, ["pinned==1", "pytest"])})
    edited = project.commit({"pyproject.toml": text.format(2, ["pytest", "pinned==1"]) + "[tool.ruff]\n"})
    broken = project.commit({"pyproject.toml": "[project"})

    with project.sites(base, edited, broken, pins="pyproject.toml") as site:
        assert ask(site(base), "import pinned; print(pinned.VERSION)") == "1"
        assert site(edited).python == site(base).python
        fault = fault_of(site, broken)

    assert (fault.cause, fault.file) == ("load", "pyproject.toml")
    assert environment_changes(project.git, base, edited, Environment(pins="pyproject.toml")) == ()


PYPROJECT = """
[project]
name = "My_Model"
dependencies = ["a==1"]
[project.optional-dependencies]
fast = ["b>=2; python_version > '3'", "my-model[all]"]
all = ["my-model[fast]"]
linux = ["my-model[gpu]; os_name == 'posix'"]
gpu = ["c"]
[dependency-groups]
test = ["d"]
Bench_Marks = [{include-group = "test"}, "e"]
"""
SETUP_CFG = "[options]\ninstall_requires =\n  a==1  # why\n  b; os_name == 'nt'\n[options.extras_require]\nx = c; d\n"
DYNAMIC = '[project]\ndynamic = ["dependencies"]\n'
FROM_FILE = DYNAMIC + '[tool.setuptools.dynamic]\ndependencies = {file = ["base.in"]}'


@pytest.mark.parametrize(
    ("files", "extras", "expected"),
    [
        ({"pyproject.toml": PYPROJECT}, [], ["a==1"]),
        ({"pyproject.toml": PYPROJECT}, ["all"], ["a==1", "b>=2; python_version > '3'"]),
        ({"pyproject.toml": PYPROJECT}, ["linux"], ["a==1", "c ; (os_name == 'posix')"]),
        ({"pyproject.toml": PYPROJECT}, ["bench-marks"], ["a==1", "d", "e"]),
        ({"pyproject.toml": '[project]\nname = "bare"'}, [], []),
        ({"sub/pyproject.toml": FROM_FILE, "sub/base.in": "a\n"}, [], ["a"]),
        ({"setup.cfg": SETUP_CFG, "pyproject.toml": "[tool.ruff]"}, ["x"], ["a==1", "b; os_name == 'nt'", "c", "d"]),
    ],
)
def test_project_files_become_requirements(project, files, extras, expected):
    assert for_pip(project, files, extras=extras) == expected


@pytest.mark.parametrize(
    ("path", "text", "extras", "advice"),
    [
        ("pyproject.toml", DYNAMIC, [], "computed by the build"),
        ("pyproject.toml", FROM_FILE, [], "from base.in. Add that to `environment.pins`"),
        ("pyproject.toml", "[tool.poetry.dependencies]\na = '^1'", [], "Poetry's own table"),
        ("pyproject.toml", PYPROJECT + "[tool.uv.sources]\na = {path = 'a'}", [], "takes a from `tool.uv.sources`"),
        ("pyproject.toml", "[tool.ruff]", [], "declares no dependencies"),
        ("pyproject.toml", "[project]\ndependencies = 'a'", [], "not lists of strings"),
        ("pyproject.toml", PYPROJECT, ["gpus"], "names gpus"),
        ("uv.lock", "", [], "`uv export"),
        *((name, "", [], "set `environment.install`") for name in ("setup.py", "Pipfile", "environment.yml")),
    ],
)
def test_pins_that_pip_cannot_be_given_say_what_to_do(project, path, text, extras, advice):
    with pytest.raises(Unusable) as raised:
        for_pip(project, {path: text}, extras=extras)
    assert advice in str(raised.value)
