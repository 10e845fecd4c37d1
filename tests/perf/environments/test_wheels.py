import zipfile

from drperf.perf.environments.wheels import artifact_path, exists
from tests.perf.environments.project import TORCH, ask, fault_of, wheel

BUILT = "import torch; print(torch._C.BUILT)"


def torch_wheel(folder, mark, **options):
    return wheel(
        folder, "torch", "2.14", {**TORCH, "torch-2.14.data/platlib/torch/_C.py": f"BUILT = {mark!r}"}, **options
    )


def test_each_commit_runs_its_own_wheel_which_is_unpacked_once(project, tmp_path):
    base, head = project.commit(TORCH), project.commit({"torch/csrc/a.cpp": ""})
    torch_wheel(tmp_path / base, "old")
    torch_wheel(tmp_path / head, "new")
    torch_wheel(tmp_path / head, "for another Python", tag="cp27-cp27m-linux_x86_64")
    settings = {"strategy": "wheel", "wheel": f"{tmp_path}/{{commit}}/*.whl"}

    with project.sites(base, head, **settings) as site:
        assert [ask(site(each), BUILT) for each in (base, head)] == ["old", "new"]
        compiled = next(site(head).import_path[0].glob("torch/__pycache__/_C.*.pyc"))
        written = compiled.stat().st_mtime_ns
    torch_wheel(tmp_path / base, "built again")
    with project.sites(base, head, **settings) as site:
        assert [ask(site(each), BUILT) for each in (base, head)] == ["built again", "new"]
    assert compiled.stat().st_mtime_ns == written


def test_an_artifact_is_downloaded_for_any_commit_with_the_same_tree(project, served):
    folder, url = served
    built = project.commit(TORCH)
    reworded = project.commit({})
    inner = torch_wheel(folder, "by CI")
    with zipfile.ZipFile(folder / f"{built}.zip", "w") as artifact:
        artifact.write(inner, f"dist/{inner.name}")

    with project.sites(reworded, strategy="wheel", wheel=f"{url}/{{commit}}.zip") as site:
        assert ask(site(reworded), BUILT) == "by CI"


def test_a_downloaded_artifact_is_used_unless_it_was_built_from_a_merge(project, tmp_path, monkeypatch):
    base, merged, missing = (project.commit({"file": str(number)}) for number in range(3))
    monkeypatch.setenv("DRPERF_ARTIFACTS", str(tmp_path / "artifacts"))
    for commit, built_from in ((base, base), (merged, "1" * 40)):
        files = {**TORCH, "torch/_C.py": "BUILT = 'by CI'", "torch/version.py": f"git_version = '{built_from}'"}
        inner = wheel(tmp_path / commit, "torch", "2.14", files)
        path = artifact_path(tmp_path / "artifacts", "wheel", project.git.tree(commit), commit, 7)
        path.parent.mkdir(parents=True)
        with zipfile.ZipFile(path, "w") as artifact:
            artifact.write(inner, f"dist/{inner.name}")

    with project.sites(base, merged, missing, strategy="wheel", artifact="wheel") as site:
        assert ask(site(base), BUILT) == "by CI"
        assert "was built from 111111111111" in fault_of(site, merged).message
        assert fault_of(site, missing).message.startswith("There is no artifact")


def test_only_a_clear_answer_says_that_a_url_has_no_wheel(served, tmp_path):
    folder, url = served
    (folder / "built.whl").touch()
    places = (f"{url}/built.whl", f"{url}/absent.whl", f"{tmp_path}/absent.whl")
    assert [exists(place, tmp_path) for place in places] == [True, False, None]


def test_a_missing_or_damaged_wheel_is_no_fault_of_the_pr(project, served):
    folder, url = served
    base, missing, damaged = (project.commit({"file": str(number)}) for number in range(3))
    torch_wheel(folder, "old").rename(folder / f"{base}.whl")
    (folder / f"{damaged}.whl").write_bytes((folder / f"{base}.whl").read_bytes()[:-30])

    with project.sites(base, missing, damaged, strategy="wheel", wheel=f"{url}/{{commit}}.whl") as site:
        first, second = fault_of(site, missing), fault_of(site, damaged)

    assert first.cause == second.cause == "infrastructure"
    assert first.message.startswith("There is no wheel")
    assert f"{url}/{missing}.whl" in first.message
    assert "cannot be read" in second.message


def test_a_wheel_that_cannot_load_on_this_machine_gives_no_result(project, tmp_path):
    base, head = project.commit(TORCH), project.commit({"a.py": ""})
    wheel(tmp_path / base, "torch", "2.14", {"torch/__init__.py": "raise OSError('libcudnn.so.9: no such file')"})
    with project.sites(base, head, strategy="wheel", wheel=f"{tmp_path}/{{commit}}/*.whl") as site:
        fault = fault_of(site, base)
    assert fault.cause == "infrastructure"
    assert fault.message.endswith("OSError: libcudnn.so.9: no such file")
