"""The roles as a collection and in the wheel. tests/live/roles/test_roles.py runs them on nodes."""

import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible.release import __version__ as ansible_version

from kiso_htcondor.base.version import __version__
from kiso_htcondor.bundled import MODULES, ROLES
from tests.collection import install_collection
from tests.manual import CHECKOUT

PYTHON = "{}.{}".format(*sys.version_info)
NAMES = sorted(role.name for role in ROLES.glob("htcondor_*"))


def run(program, *arguments, cwd, **settings):
    command = [Path(sys.executable).with_name(program), *arguments]
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    options = {"input": "", "capture_output": True, "text": True}
    result = subprocess.run(command, cwd=cwd, env=environment, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    return install_collection(tmp_path_factory.mktemp("collections"))


def test_the_collection_has_our_version_and_only_what_ansible_needs(collection):
    manifest = json.loads((collection / "MANIFEST.json").read_text())
    assert manifest["collection_info"]["version"] == __version__
    folders = {path.name for path in collection.iterdir() if path.is_dir()}
    assert folders == {"meta", "plugins", "roles"}
    assert not any(path.is_symlink() for path in collection.rglob("*"))


def test_a_modules_manual_is_its_roles(collection, tmp_path):
    name, path = "kiso_htcondor.pool.htcondor_fence", collection.parents[2]
    printed = run("ansible-doc", "--json", name, cwd=tmp_path, ANSIBLE_COLLECTIONS_PATH=path)
    assert json.loads(printed)[name]["doc"]["options"]["port"]["default"] == 9618


def test_a_wheel_built_from_the_source_archive_has_the_roles_modules_once(tmp_path):
    run("hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=CHECKOUT)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "source")
    run("hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=next(tmp_path.glob("source/*")))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert len(list(tmp_path.glob("site/**/htcondor/changes.py"))) == 1

    (tmp_path / "play.json").write_text(json.dumps([{"hosts": "nobody", "roles": NAMES}]))
    roles = tmp_path / "site/kiso_htcondor/roles"
    run("ansible-playbook", "--syntax-check", "play.json", cwd=tmp_path, ANSIBLE_ROLES_PATH=roles)


def home_with_pip(folder):
    """ansible-test would fetch pip from a site of its own. Python has one that will do."""
    from ansible_test._internal.python_requirements import get_venv_packages

    pip = get_venv_packages(SimpleNamespace(version=PYTHON))["pip"]
    script = f"get_pip_{pip.replace('.', '_')}.py"
    cache = folder / "home/.ansible/test/cache"
    cache.mkdir(parents=True)
    (cache / script).write_text("import ensurepip; ensurepip.bootstrap()")
    (folder / "home/.config").mkdir()
    (folder / "home/.config/pip").symlink_to(Path.home() / ".config/pip")
    return folder / "home"


@pytest.mark.long
def test_ansibles_sanity_tests_pass_but_for_the_licence_header(tmp_path):
    """They compare each module's options with its role's, too."""
    collection = install_collection(tmp_path)
    ignored = collection / "tests/sanity/ignore-{}.{}.txt".format(*ansible_version.split("."))
    ignored.parent.mkdir(parents=True)
    rule = "validate-modules:missing-gplv3-license"
    ignored.write_text("".join(f"plugins/modules/{m.name} {rule}\n" for m in MODULES.glob("*.py")))
    run("ansible-test", "sanity", "--python", PYTHON, cwd=collection, HOME=home_with_pip(tmp_path))
