"""Making an environment on a node, and starting a job in it."""

import errno
import json
import os
import platform
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from kiso_htcondor.on_node import environment_store, environments, installed, installer
from kiso_htcondor.on_node.files import digest_of
from kiso_htcondor.plan import launch
from tests.stand_ins.conda_channel import PLACEHOLDER, conda_package
from tests.stand_ins.python_packages import index, wheel

PYTHON = subprocess.check_output(
    ["/usr/bin/python3", "-c", "import sys; print(*sys.version_info[:2], sep='.')"], text=True
).strip()


def listed(path, kind="wheel"):
    return {"name": str(path), "kind": kind, "sha256": digest_of(path), "size": path.stat().st_size}


def manifest(*files, base="system", size=0):
    about = {"python": PYTHON, "base": base, "variables": {"WORD": "it's $a"}, "bytes": size}
    return json.dumps({**about, "files": {platform.machine(): files}})


def read(file):
    return [Path(file["name"]).read_bytes()]


def make(folder, *files, **options):
    environments.make_environment(
        manifest(*files, **options), folder / "draft", folder / "env", read
    )
    return folder / "env"


@pytest.fixture
def store(tmp_path, monkeypatch):
    """With the installer's own code, in a thread."""
    (folder := tmp_path / "store").mkdir()
    for module in (installed, installer, environment_store):
        monkeypatch.setattr(module, "ENVIRONMENTS", str(folder))
    monkeypatch.setattr(installer.subprocess, "run", _without_sync)
    monkeypatch.chdir(folder)  # a socket's path is short
    monkeypatch.setattr(installed.socket.socket, "connect", _connect_here)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(installed.INSTALLER_SOCKET)
        listener.listen()
        threading.Thread(target=_serve, args=[listener], daemon=True).start()
        yield folder


_run, _connect = subprocess.run, socket.socket.connect


def _without_sync(command, **options):
    return None if command[0] == "sync" else _run(command, **options)


def _connect_here(connection, address):
    _connect(connection, Path(address).name if isinstance(address, str) else address)


def _serve(listener):
    while listener.fileno() != -1:
        with listener.accept()[0] as connection:
            installer.serve_install(connection)


def test_a_wheels_scripts_and_data_go_to_their_places(tmp_path):
    more = {
        "tool-1.0.data/scripts/plain": "#!python\nimport tool",
        "tool-1.0.data/data/share/a": "",
    }
    prefix = make(tmp_path, listed(wheel(tmp_path, "tool", files=more)))
    script = f'. {prefix}/bin/activate; plain && tool "$WORD"; ls "$VIRTUAL_ENV/share"'
    assert subprocess.check_output(["sh", "-c", script], text=True) == "tool 1.0 it's $a\na\n"


def test_a_conda_package_gets_our_folder_for_its_own(tmp_path):
    files = {"bin/text": f"#!{PLACEHOLDER}/bin/sh", "lib/binary": f"a\0{PLACEHOLDER}/lib\0b"}
    native = conda_package(tmp_path, "native", "1", files=files)
    pure = conda_package(tmp_path, "pure", "1", files={"site-packages/pure.py": ""})

    prefix = make(tmp_path, listed(native, "conda"), listed(pure, "noarch python"), base="conda")

    assert (prefix / "bin/text").read_text() == f"#!{prefix}/bin/sh"
    binary = (prefix / "lib/binary").read_text()
    assert (len(binary), binary.split("\0")[1]) == (len(files["lib/binary"]), f"{prefix}/lib")
    assert (prefix / f"lib/python{PYTHON}/site-packages/pure.py").exists()


@pytest.mark.parametrize("name", ["../../../../escaped", "tool-1.0.data/data/../escaped"])
def test_no_package_writes_beyond_its_environment(tmp_path, name):
    with pytest.raises(ValueError, match="outside its environment"):
        make(tmp_path / "node", listed(wheel(tmp_path, "tool", files={name: ""})))
    assert not list((tmp_path / "node").iterdir())


def test_the_installer_takes_only_the_locked_files_and_each_environment_once(store, tmp_path):
    file = listed(wheel(tmp_path, "tool"))
    (store / ".draft-killed/lib").mkdir(parents=True)
    with pytest.raises(OSError, match="does not have the hash"):
        installed.ask_installer(manifest(file), lambda _: [bytes(file["size"])])
    with pytest.raises(OSError, match="No space left") as raised:
        installed.ask_installer(manifest(file, size=1 << 60), read)
    assert raised.value.errno == errno.ENOSPC
    assert not [path for path in store.iterdir() if path.is_dir()]

    installed.ask_installer(manifest(file), read)
    installed.ask_installer(manifest(file), lambda _: pytest.fail("it is asked for again"))

    own = environments.environment_id(manifest(file))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"PATH": f"{own}:/bin"}) as job:
        assert installed.remove_environments([own]) == []
        job.kill()
    assert (installed.remove_environments([own]), (store / own).exists()) == ([own], False)


def test_a_node_fetches_what_it_can_and_compiles_for_all(store, tmp_path):
    top, paths = str(tmp_path / "kiso-runs/one"), [wheel(tmp_path, name) for name in ("a", "b")]
    files = list(map(listed, paths))
    paths[1].write_bytes(bytes(files[1]["size"]))
    environment_store.lacking(top, [])
    with index(tmp_path) as server:
        asked = [
            f | {"url": server.url.replace("simple/", p.name)}
            for f, p in zip(files, paths, strict=True)
        ]
        assert environment_store.download(top, asked, 1) == [files[0]["sha256"]]

    wanted = json.loads(manifest(files[0]))
    built = environment_store.build(top, str(tmp_path), wanted, {"declaration": "d"})

    assert "a" in built["programs"]
    environment_store.keep_built(top, built)
    environment_store.install(top, built["id"])
    assert list((store / built["id"]).glob("lib/*/site-packages/a/__pycache__/*.pyc"))
    assert environment_store.prune_environments(top, [built["id"]]) == []
    assert environment_store.prune_environments(top, []) == [built["id"]]
    assert not list((tmp_path / "kiso-runs/.packages").iterdir())


@pytest.mark.parametrize("has_installer", [True, False])
@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("job", "#!/usr/bin/python3\nimport tool; tool.main()"),
        ("job", "#!/usr/bin/env -S uv run --script\nimport tool; tool.main()"),
        ("job.py", "import tool; tool.main()"),
        ("job", '#!/bin/sh\nPREFIX/bin/tool "$@" $id $start'),
        ("job", '#!/bin/sh\n[ "$command" = own ] && tool "$@"'),
        ("PREFIX/bin/tool", ""),
    ],
)
def test_the_launcher_starts_a_job_in_its_environment(tmp_path, command, text, has_installer):
    """Without an installer, as in a stranger's pool, the job makes one for itself."""
    package, packages = wheel(tmp_path, "tool"), tmp_path / "kiso-runs/.packages"
    text_of_manifest, sandbox = manifest(listed(package)), tmp_path / "sandbox"
    own = environments.environment_id(text_of_manifest)
    prefix = tmp_path / "store" / own
    for folder in (packages, sandbox, prefix.parent, packages.with_name("one")):
        folder.mkdir(parents=True)
    (packages / f"{own}.json").write_text(text_of_manifest)
    os.link(package, packages / digest_of(package))
    if has_installer:
        environments.make_environment(text_of_manifest, tmp_path / "draft", prefix, read)
    launcher = launch.programs()[launch.LAUNCHER_FILE]
    (sandbox / "launcher").write_text(launcher.replace(installed.ENVIRONMENTS, str(prefix.parent)))
    if text := text.replace("PREFIX", str(prefix)):
        (sandbox / command).write_text(text)
    variables = {
        "KISO_COMMAND": f"/gone/{command}" if text else command.replace("PREFIX", str(prefix)),
        "KISO_SENT": str(bool(text)).lower(),
        "KISO_TOP": packages.with_name("one"),
        "KISO_ENVIRONMENTS": own,
        "_CONDOR_SCRATCH_DIR": sandbox,
        "command": "own",
        "id": "",
        "start": "",
    }

    start = ["sh", sandbox / "launcher", "a b", "$c"]
    done = subprocess.run(start, cwd=sandbox, env=variables, capture_output=True, text=True)

    assert (done.stdout, done.stderr, done.returncode) == ("tool 1.0 a b $c\n", "", 0)
    assert not text or (sandbox / command).read_text() == text
