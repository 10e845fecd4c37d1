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
