"""A conda channel in a folder, with made-up packages."""

import hashlib
import io
import json
import tarfile

PLACEHOLDER = "/opt/" + "placeholder" * 20


def conda_package(channel, name, version, subdir="linux-64", *, files=None, build="0", **index):
    """Any PLACEHOLDER in its files is to become the environment's folder."""
    files = {path: text.encode() for path, text in (files or {}).items()}
    paths = [
        {"_path": path, "prefix_placeholder": PLACEHOLDER, "file_mode": mode}
        for path, content in files.items()
        for mode in ["binary" if b"\0" in content else "text"]
        if PLACEHOLDER.encode() in content
    ]
    for each in {subdir, "noarch"}:
        (channel / each).mkdir(parents=True, exist_ok=True)
        if not (channel / each / "repodata.json").exists():
            (channel / each / "repodata.json").write_text('{"packages": {}}')
    path = channel / subdir / f"{name}-{version}-{build}.tar.bz2"
    with tarfile.open(path, "w:bz2") as tar:
        for member, content in {
            "info/paths.json": json.dumps({"paths": paths}).encode(),
            **files,
        }.items():
            header = tarfile.TarInfo(member)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    record = {"name": name, "version": version, "build": build, "build_number": 0, "depends": []}
    record |= {"subdir": subdir, "size": path.stat().st_size, **index}
    listing = json.loads(path.with_name("repodata.json").read_text())
    listing["packages"][path.name] = record | {
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest()
    }
    path.with_name("repodata.json").write_text(json.dumps(listing))
    return path
