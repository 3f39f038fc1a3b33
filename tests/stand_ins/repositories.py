"""Signed repositories on the lab's laptop, laid out as HTCondor's and Pegasus's are."""

import re
import shutil
import sys
from pathlib import Path

from tests.live.lab import LAPTOP
from tests.stand_ins import package_server
from tests.stand_ins.packages import rpm, run

SUITE = "trixie"
ARCHITECTURE = run("dpkg", "--print-architecture").strip()


class Key:
    def __init__(self, home, certified_with="SHA256"):
        self.home = home
        home.mkdir(mode=0o700)
        options = "--passphrase=", f"--cert-digest-algo={certified_with}"
        self.gpg(*options, "--quick-generate-key", "tests", "rsa2048", "sign", "never")
        self.public = self.gpg("--armor", "--export")

    def gpg(self, *arguments):
        return run("gpg", f"--homedir={self.home}", "--batch", "--yes", *arguments)

    def close(self):
        run("gpgconf", f"--homedir={self.home}", "--kill", "gpg-agent")


class Repositories:
    """One web server. `site` names a folder on it, which plays the vendor, a mirror or Pegasus."""

    def __init__(self, lab, folder):
        self.lab, self.root, self.built = lab, folder / "served", folder / "built"
        self.root.mkdir()
        self.built.mkdir()
        self.key, self.other_key = Key(folder / "key"), Key(folder / "other")
        self.pegasus_key = Key(folder / "pegasus", certified_with="SHA1")  # as keys of 2016 are
        self.port = 0
        self.certificate, self._tls_key = folder / "certificate.pem", folder / "key.pem"
        subject = "-subj", "/CN=tests", "-addext", f"subjectAltName=IP:{LAPTOP}"
        files = "-out", self.certificate, "-keyout", self._tls_key
        run("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", *subject, *files)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.key.close()
        self.other_key.close()
        self.pegasus_key.close()

    def start(self):
        arguments = package_server.__file__, self.root, LAPTOP, self.port
        self._server = self.lab.start(sys.executable, *arguments)
        self.port = int(self._server.stdout.readline())

    def stop(self):
        self._server.kill()
        self._server.communicate()

    def url(self, site):
        return f"http://{LAPTOP}:{self.port}/{site}"

    def https_url(self, site):
        """Start a second server, which the lab stops."""
        arguments = package_server.__file__, self.root, LAPTOP, 0, self.certificate, self._tls_key
        port = int(self.lab.start(sys.executable, *arguments).stdout.readline())
        return f"https://{LAPTOP}:{port}/{site}"

    def environment(self):
        return {
            "KISO_HTCONDOR_VENDOR_URL": self.url("vendor"),
            "KISO_HTCONDOR_PEGASUS_URL": self.url("pegasus"),
        }

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def cut_short(self, name, times):
        """Make the next downloads of a file fail. The returned file counts down."""
        [path] = self.root.glob(name)
        counter = Path(f"{path}.fail")
        counter.write_text(str(times))
        return counter

    def publish_condor_debs(self, site, channel, debs, *, published_key=None, suite=SUITE):
        self.write(f"{site}/repo/keys/HTCondor-{channel}-Key", (published_key or self.key).public)
        self.publish_debs(f"{site}/repo/debian/{channel}", debs, suite)

    def publish_pegasus_debs(
        self, debs, *, suite=SUITE, architecture=ARCHITECTURE, digest="SHA256"
    ):
        """Its Release file names no architectures, and its signature lies beside it."""
        self.write("pegasus/gpg.txt", self.pegasus_key.public)
        release = self._index("pegasus/debian", debs, suite, architecture)
        release.write_text(re.sub(r"(?m)^Architectures:.*\n", "", release.read_text()))
        signing = f"--digest-algo={digest}", "--armor", "--detach-sign"
        self.pegasus_key.gpg(*signing, "--output", f"{release}.gpg", release)

    def publish_debs(self, path, debs, suite=SUITE):
        release = self._index(path, debs, suite, ARCHITECTURE)
        self.key.gpg("--clearsign", "--output", release.with_name("InRelease"), release)

    def _index(self, path, debs, suite, architecture):
        top = self._holding(f"{path}/pool", debs).parent
        folder = top / "dists" / suite
        shutil.rmtree(folder, ignore_errors=True)
        index = run("apt-ftparchive", "packages", "pool", cwd=top)
        self.write(f"{path}/dists/{suite}/main/binary-{architecture}/Packages", index)
        fields = {"Codename": suite, "Components": "main", "Architectures": architecture}
        options = [f"-oAPT::FTPArchive::Release::{name}={text}" for name, text in fields.items()]
        (folder / "Release").write_text(run("apt-ftparchive", *options, "release", folder))
        return folder / "Release"

    def add_as_own_source(self, node, name, debs):
        """Stand in for packages of the node's distribution."""
        self.publish_debs(name, debs)
        node.write(f"/etc/apt/keyrings/{name}.asc", self.key.public)
        line = f"deb [signed-by=/etc/apt/keyrings/{name}.asc] {self.url(name)} {SUITE} main\n"
        node.write(f"/etc/apt/sources.list.d/{name}.list", line)

    def publish_rpms(self, path, rpms):
        folder = self._holding(path, rpms)
        run("createrepo_c", folder)
        self.key.gpg("--armor", "--detach-sign", folder / "repodata/repomd.xml")

    def publish_condor_rpms(self, site, channel, rpms):
        """The release package names the vendor even on a mirror, as a copied one does."""
        self.publish_rpms(f"{site}/repo/{channel}/el9/release", rpms)
        key = f"etc/pki/rpm-gpg/RPM-GPG-KEY-HTCondor-{channel}"
        stanzas = [
            f"[htcondor-{name}]\nbaseurl={self.url('vendor')}/repo/{channel}/el9/{name}\n"
            f"enabled={enabled}\ngpgcheck=1\nrepo_gpgcheck=1\ngpgkey=file:///{key}\n"
            for name, enabled in (("snapshot", 0), ("release", 1))
        ]
        files = {key: self.key.public, "etc/yum.repos.d/htcondor.repo": "\n".join(stanzas)}
        release = rpm(self.built, "htcondor-release", channel, files)
        folder = self.root / site / "repo" / channel
        shutil.copy(release, folder / "htcondor-release-current.el9.noarch.rpm")

    def _holding(self, path, packages):
        folder = self.root / path
        folder.mkdir(parents=True, exist_ok=True)
        for package in packages:
            shutil.copy(package, folder / package.name.replace("%3a", "_"))
        return folder
