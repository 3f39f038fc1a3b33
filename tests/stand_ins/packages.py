"""Small debs and RPMs that stand in for HTCondor and others, and real debs from Debian."""

import shutil
import subprocess
import tempfile
from pathlib import Path

# As Debian's own package does it.
_STARTS_ITS_SERVICE = """#!/bin/sh
set -e
deb-systemd-helper enable {0}.service >/dev/null || true
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ -n "$2" ]; then action=restart; else action=start; fi
deb-systemd-invoke $action {0}.service
"""
_UNIT = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def program(says=""):
    return f"#!/bin/sh\necho '{says}'\n"


def condor_files(release):
    return {
        "usr/bin/condor_version": program(f"$CondorVersion: {release} 2026-01-01 $"),
        "usr/sbin/condor_master": program(),
    }


def _write_tree(root, files):
    root.mkdir(exist_ok=True)
    root.chmod(0o755)
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def deb(folder, name, version="1.0", files=None, *, depends=None, service=None):
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: tests\n"
    control += f"Depends: {depends}\n" if depends else ""
    files = {"DEBIAN/control": control + "Description: a stand-in\n", **(files or {})}
    if service:
        files[f"usr/lib/systemd/system/{service}.service"] = _UNIT
        files["DEBIAN/postinst"] = _STARTS_ITS_SERVICE.format(service) + files.get("then", "")
        files.pop("then", None)
    target = folder / f"{name}_{version}_all.deb"
    with tempfile.TemporaryDirectory() as tree:
        _write_tree(Path(tree), files)
        run("dpkg-deb", "--root-owner-group", "-Zgzip", "--build", tree, target)
    return target


def pegasus_debs(folder):
    java = {"usr/bin/java": program('openjdk version "21.0.4"')}
    pegasus = {"usr/bin/pegasus-plan": program(), "usr/bin/pegasus-version": "#!/bin/sh\njava\n"}
    return [
        deb(folder, "pegasus", "5.1.2", pegasus),
        deb(folder, "default-jre-headless", files=java),
    ]


def rpm(folder, name, version="1.0", files=None, *, requires=None, signed_by=None):
    files = files or {f"usr/share/{name}/stand-in": name}
    target = folder / f"{name}-{version}-1.noarch.rpm"
    with tempfile.TemporaryDirectory() as top:
        _write_tree(Path(top, "tree"), files)
        spec = [f"Name: {name}", f"Version: {version}", "Release: 1", "Summary: a stand-in"]
        spec += ["License: Apache-2.0", "BuildArch: noarch", "AutoReqProv: no"]
        spec += [f"Requires: {requires}"] if requires else []
        spec += ["%description", "%install", f"cp -a {top}/tree/. %{{buildroot}}", "%files"]
        Path(top, "spec").write_text("\n".join([*spec, *(f"/{path}" for path in files), ""]))
        run("rpmbuild", "-bb", f"-D_topdir {top}", "-D__os_install_post %{nil}", f"{top}/spec")
        shutil.copy(Path(top, "RPMS/noarch", target.name), target)
    if signed_by:
        signer = [f"-D_gpg_path {signed_by.home}", "-D_gpg_name tests", "-D__gpg /usr/bin/gpg"]
        run("rpmsign", *signer, "--addsign", target)
    return target


def from_debian(folder, node, *wanted, also=None):
    """Download packages, with what `node` lacks for them, through this machine's own mirror.

    With `also`, a newer suite supplies the packages that are wanted as NAME/SUITE.
    """
    origins = run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()
    suite = node.run(". /etc/os-release; echo $VERSION_CODENAME").stdout.strip()
    line = f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {origins[0]}"
    _write_tree(
        folder,
        {
            "sources.list": "".join(f"{line} {name} main\n" for name in (suite, also) if name),
            "status": node.run("cat /var/lib/dpkg/status").stdout,
            "lists/partial/.keep": "",
            "cache/archives/partial/.keep": "",
        },
    )
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::State::Status": folder / "status",
        "Dir::State::extended_states": folder / "extended_states",
        "Dir::Cache": folder / "cache",
        "Acquire::Languages": "none",
        "Acquire::GzipIndexes": "false",
    }
    apt = ["apt-get", "-qy", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "-t", suite, *wanted)
    return sorted(folder.glob("cache/archives/*.deb"))
