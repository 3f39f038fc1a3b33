"""From a project's declaration to exact files, with the real uv and conda solver."""

import os
import subprocess
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from kiso_htcondor.base.errors import InputError, StepError
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.doctor.offers import Offer, Offers
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.runs.environment.declaration import find_declaration
from kiso_htcondor.runs.environment.downloads import Downloads
from kiso_htcondor.runs.environment.indexes import Indexes
from kiso_htcondor.runs.environment.local_packages import build_layer
from kiso_htcondor.runs.environment.packages import Systems
from kiso_htcondor.runs.environment.prepare import systems_for
from kiso_htcondor.runs.environment.resolve import resolve
from kiso_htcondor.runs.project.project import Project
from tests.stand_ins.conda_channel import conda_package
from tests.stand_ins.python_packages import index, sdist, source_tree, wheel
from tests.unit.runs.test_folder import write

X86 = Systems(["X86_64/Debian13"], "3.13.5", "2.41")
BOTH = Systems(["X86_64/Debian13", "aarch64/Debian13"], "3.13.5", "2.41")
JOB = {"job.sub": "executable = job.py\nqueue\n", "job.py": ""}
SCRIPT = (
    '#!/usr/bin/env -S uv run --script\n# /// script\n# dependencies = [\n#   "{}",\n# ]\n# ///\n'
)
PYPROJECT = '[project]\nname = "p"\nversion = "1"\nrequires-python = "{}"\ndependencies = {}\n'


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_", "CONDA"))]:
        monkeypatch.delenv(name)
    settings = {"HOME": tmp_path / "home", "XDG_CONFIG_DIRS": tmp_path, "PIP_NO_INDEX": 1}
    settings |= {"PIP_FIND_LINKS": tmp_path / "wheels", "CONDA_CHANNEL_ALIAS": tmp_path.as_uri()}
    for name, value in {**settings, "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return wheel(tmp_path / "wheels", "tool").parent


def project(files):
    write(Path.cwd(), JOB | files)
    return Project.of_job(Path("job.sub"), (), None, ())


def resolved(files, systems=X86):
    declaration = find_declaration(project(files), None)
    return resolve(declaration, Indexes(declaration), systems, Progress())


def versions(resolution):
    return {package.name: package.version for package in resolution.packages}


def refusal(files, systems=X86):
    with pytest.raises(InputError) as raised:
        resolved(files, systems)
    [problem] = raised.value.problems
    assert "--no-requirements" in problem.fix
    return str(problem)


def compiled(folder, name, version, machine="x86_64", python="313"):
    wheel(folder, name, version, tag=f"cp{python}-cp{python}-manylinux_2_28_{machine}")


def test_the_first_kind_of_declaration_wins():
    files = {"environment.yml": "dependencies: [a]", "requirements.txt": "a"}
    files |= {
        "pyproject.toml": PYPROJECT.format("", ["a"]),
        "uv.lock": "",
        "job.py": SCRIPT.format("a"),
    }
    found = []
    for count in range(1, 6):
        found.append(find_declaration(project(dict(list(files.items())[:count])), None).path.name)
    assert found == list(files)


@pytest.mark.parametrize(
    ("files", "has_one"),
    [
        ({"job.sub": "executable = a.sh\nqueue", "a.sh": "#!/bin/sh\n# python\necho"}, False),
        ({"job.sub": "executable = a.sh\nqueue", "a.sh": "#!/bin/sh\npython3 -m tool"}, True),
        ({"job.sub": "executable = tool\nqueue"}, True),
        ({"job.sub": "executable = a.py\ncontainer_image = a.sif\nqueue", "a.py": ""}, False),
    ],
)
def test_only_a_project_that_runs_python_on_the_nodes_gets_one_unasked(files, has_one):
    write(Path.cwd(), {"requirements.txt": "tool\n", "pyproject.toml": "[tool.ruff]", **files})
    read = Project.of_job(Path("job.sub"), (), None, ())
    assert bool(find_declaration(read, None)) is has_one
    assert find_declaration(read, Path("requirements.txt")).names == {"tool"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_requirements_as_powershell_saves_them(encoding):
    Path("requirements.txt").write_bytes("# café\r\n-r more.txt\r\n".encode(encoding))
    assert versions(resolved({"more.txt": "tool==1.0\n"})) == {"tool": "1.0"}


def test_each_kind_of_machine_gets_its_own_file_of_one_version(wheels):
    for version, machines in {"1": ["x86_64", "aarch64"], "2": ["x86_64"]}.items():
        for machine in machines:
            compiled(wheels, "fast", version, machine)
    wheel(wheels, "mac")
    files = {"job.py": SCRIPT.format("fast\", \"mac; sys_platform == 'darwin'")}

    assert versions(resolved(files)) == {"fast": "2"}
    [fast] = resolved(files, BOTH).packages
    assert {m: file.name for m, file in fast.files.items()} == {
        machine: f"fast-1-cp313-cp313-manylinux_2_28_{machine}.whl" for machine in BOTH.machines
    }


def test_a_pure_source_is_built_and_one_that_compiles_gives_way_to_a_wheel(wheels, tmp_path):
    sdist(wheels, "old", needs=["fast"])
    sdist(wheels, "fast", "2", tag="cp313-cp313-linux_x86_64")
    compiled(wheels, "fast", "1")
    write(tmp_path / "own", source_tree("own", "7"))
    git = "git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm a"
    subprocess.run(git, shell=True, cwd=tmp_path / "own", check=True)

    resolution = resolved({"requirements.txt": f"old\nown @ git+{(tmp_path / 'own').as_uri()}\n"})

    assert versions(resolution) == {"old": "1.0", "fast": "1", "own": "7"}
    [built] = (p.files["x86_64"].url for p in resolution.packages if p.name == "own")
    with zipfile.ZipFile(built.removeprefix("file://")) as archive:
        assert archive.read("own-7.data/scripts/own").startswith(b"#!python\n")
        assert not any("direct_url" in name for name in archive.namelist())
    said = refusal({"requirements.txt": "tool\n# fast\nfast==2\n"})
    assert said.startswith("requirements.txt:3: fast would need compiling")


def test_a_conflict_is_told_at_its_line(wheels):
    wheel(wheels, "picky", needs=["tool>1"])
    wheel(wheels, "other")
    assert refusal({"requirements.txt": "other\npicky\n"}).startswith("requirements.txt:2: ")
    assert refusal({"job.py": SCRIPT.format("absent")}).startswith("job.py:4: ")
    assert refusal({"job.py": "", "pyproject.toml": "\n[project"}).startswith("pyproject.toml")


def test_a_python_is_brought_where_the_nodes_own_will_not_do(wheels, tmp_path):
    for version in ("3.11.9", "3.12.4"):
        conda_package(tmp_path / "conda-forge", "python", version)
    compiled(wheels, "fast", "1", python="311")

    by_wheel = resolved({"requirements.txt": "fast\n"})
    by_wish = resolved({"pyproject.toml": PYPROJECT.format("<3.13", ["tool"])})

    assert (by_wheel.base, versions(by_wheel)) == ("conda", {"python": "3.11.9", "fast": "1"})
    assert (by_wish.python, versions(by_wish)["python"]) == ("3.12", "3.12.4")


def test_a_lock_gives_its_own_versions_and_must_be_current(wheels):
    files = {"pyproject.toml": PYPROJECT.format(">=3.10", ["tool"])}
    write(Path.cwd(), files)
    subprocess.run([find_uv_bin(), "lock", "-q", "--no-index", "-f", wheels], check=True)
    wheel(wheels, "tool", "2.0")

    assert versions(resolved(files)) == {"tool": "1.0"}
    said = refusal({"pyproject.toml": PYPROJECT.format(">=3.10", ["tool>1"])})
    assert said.startswith("pyproject.toml:5: uv.lock does not have tool>1")


def test_conda_agrees_across_machines_and_pip_builds_on_it(wheels, tmp_path):
    for subdir, newest in {"linux-64": "3", "linux-aarch64": "2"}.items():
        conda_package(tmp_path / "own", "python", "3.12.4", subdir)
        for version in {"1", "2", newest}:
            conda_package(tmp_path / "own", "fast", version, subdir, depends=["python"])
    wheel(wheels, "top", needs=["fast", "tool"])
    wheel(wheels, "fast", "2")
    declared = "channels: [own, nodefaults]\ndependencies:\n  - {}\n  - pip:\n    - top\n"

    resolution = resolved({"environment.yml": declared.format("fast")}, BOTH)

    sources = {package.name: (package.version, package.source) for package in resolution.packages}
    assert (sources["fast"], sources["tool"]) == (("2", "conda"), ("1.0", "index"))
    wheel(wheels, "fast", "1")
    pinned = resolved({"environment.yml": declared.format("fast") + "    - fast==1\n"})
    assert (pinned.packages[-1].source, versions(pinned)["fast"]) == ("index", "1")
    said = refusal({"environment.yml": declared.format("fast=3")}, BOTH)
    assert said.startswith("environment.yml:3: for linux-aarch64")


@pytest.mark.parametrize("where", ["pip.conf", "requirements.txt", "variable"])
def test_a_private_index_is_used_and_its_password_stays(wheels, monkeypatch, tmp_path, where):
    for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name)
    with index(wheels, login="me:hunter2") as server:
        url, files = server.url.replace("://", "://me:hunter2@"), {"requirements.txt": "tool\n"}
        if where == "variable":
            monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        elif where == "pip.conf":
            files[where] = f"[global]\nindex-url = {url}\n"
            monkeypatch.setenv("PIP_CONFIG_FILE", where)
        else:
            files[where] = f"--index-url {url}\ntool\n"
        [file] = resolved(files).packages[0].files.values()
        read = project(files)
        indexes = Indexes(find_declaration(read, None))
        downloads = Downloads(indexes)
        assert (
            downloads.fetch(downloads.measured(file)).read_bytes()
            == (wheels / file.name).read_bytes()
        )
        assert not indexes.is_open_to_nodes(file.url)
        assert not any("hunter2" in read.folder.text(name) for name in read.folder.files)

        (wheels / file.name).write_text("swapped")
        downloads.fetch(file).unlink()
        with pytest.raises(StepError, match="does not have the hash"):
            downloads.fetch(file)


def test_the_pools_systems_decide_the_python_and_compiled_programs_the_machines():
    own = {"system": "X86_64/Debian13", "python": "3.13.5", "glibc": "2.41"}
    home, far = (
        Offer(systems=BOTH.names, cuda=12040),
        Offer(systems=["X86_64/Rocky9", "ppc64le/Rocky9"]),
    )
    scripts = project({})

    assert systems_for(scripts, Offers(home), own) == Systems(BOTH.names, "3.13.5", "2.41", "12.4")
    mixed = systems_for(scripts, Offers(home, [far]), own)
    assert (mixed.python, mixed.glibc, mixed.machines) == (None, "2.28", BOTH.machines)
    assert systems_for(project({"solver": "\x7fELF"}), Offers(home), own).names == X86.names


def test_only_a_packages_own_hashes_bind_it(wheels):
    digest = digest_of(wheel(wheels, "other"))
    listed = f"tool  # --hash=sha256:0\nother==1.0 \\\n  --hash=sha256:{digest}\n"
    assert versions(resolved({"requirements.txt": listed})).keys() == {"tool", "other"}


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"pyproject.toml": "\n[tool.poetry.dependencies]\ntool = '^1'"}, "pyproject.toml:2"),
        ({"requirements.txt": "tool\na @ file:///home/conda/work"}, "requirements.txt:2"),
        ({"requirements.txt": "tool\n-r gone.txt"}, "requirements.txt:2"),
        ({"job.py": "# /// script\n# requires-python = 3.11\n# ///\n"}, "job.py:2"),
        ({"environment.yml": "dependencies: [a]\nvariables: [a]"}, "environment.yml"),
        (
            {"pyproject.toml": PYPROJECT.format("", ["a"]) + "[tool.uv.index]\na = 1"},
            "pyproject.toml",
        ),
    ],
)
def test_a_declaration_that_cannot_be_used_is_placed(files, place):
    assert refusal(files).startswith(place)


def test_a_token_in_an_indexs_path_is_not_for_nodes(monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3ts3cr3ts3cr3t")
    listed = "--extra-index-url https://example.org/${TOKEN}/simple/"
    indexes = Indexes(find_declaration(project({"requirements.txt": listed}), None))
    assert indexes.is_open_to_nodes("https://example.org/packages/a.whl")
    assert not indexes.is_open_to_nodes("https://example.org/s3cr3ts3cr3ts3cr3t/a.whl")


def test_local_archives_and_packages_needs_are_watched():
    listed = "./dist/a-1-py3-none-any.whl\nb @ https://example.org/b.zip\n-e lib"
    watched = find_declaration(project({"requirements.txt": listed}), None).local_files(["lib"])
    assert watched[:2] == ["./dist/a-1-py3-none-any.whl", "lib/pyproject.toml"]


def test_a_local_package_is_built_with_its_links():
    files = source_tree("own", needs=["tool"]) | {"common.py": "shared"}
    write(Path.cwd(), files)
    Path("src/own/common.py").symlink_to("../../common.py")
    declaration = find_declaration(read := project(files), None)

    [package] = build_layer(declaration, [read.folder], "3.13", ["x86_64"]).packages

    with zipfile.ZipFile(package.files["x86_64"].url.removeprefix("file://")) as archive:
        assert archive.read("own/common.py") == b"shared"
