"""Make, export and mount folders, and take back what an earlier run did and this one omits."""

from __future__ import annotations

import contextlib
import grp
import json
import os
import pwd
from pathlib import Path
from typing import Any

from ansible.module_utils import htcondor_nfs as nfs
from ansible.module_utils.basic import AnsibleModule

RECORD = Path("/var/lib/kiso-htcondor/shared.json")
COMMENT = "kiso-htcondor"  # how htcondor_remove knows our accounts too


def save(record: dict[str, Any]) -> None:
    document = {**record, "format": 1}
    nfs.write(RECORD, json.dumps(document, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def missing_levels(folder: str) -> list[str]:
    return [str(path) for path in (Path(folder), *Path(folder).parents) if not path.exists()]


def make_folder(folder: str) -> bool:
    path = Path(folder)
    if path.is_dir():
        return False
    path.mkdir(parents=True)
    path.chmod(0o1777)
    return True


def remove_if_empty(folders: list[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            Path(folder).rmdir()


def set_accounts(wanted: list[dict[str, Any]], before: list[dict[str, Any]]) -> bool:
    present = {
        user.pw_name: {"name": user.pw_name, "uid": user.pw_uid, "gid": user.pw_gid}
        for user in pwd.getpwall()
        if user.pw_gecos == COMMENT
    }
    stale = [a["name"] for a in before if a not in wanted and present.get(a["name"]) == a]
    for name in stale:
        nfs.run("userdel", "--force", name)
    missing = [a for a in wanted if a["name"] in stale or a["name"] not in present]
    for account in missing:
        name, uid, gid = (str(account[key]) for key in ("name", "uid", "gid"))
        try:
            grp.getgrgid(account["gid"])
        except KeyError:
            nfs.run("groupadd", "--gid", gid, name)
        locked = ["-M", "-d", "/nonexistent", "-s", "/usr/sbin/nologin"]
        nfs.run("useradd", "--uid", uid, "--gid", gid, "-c", COMMENT, *locked, name)
    return bool(stale or missing)


def share(wanted: dict[str, Any]) -> bool:
    old = json.loads(RECORD.read_bytes()) if RECORD.exists() else {}
    if not old and not any(wanted.values()):
        return False
    changed = False
    for folder in set(old.get("mounts", ())) - set(wanted["mounts"]):
        changed |= nfs.unmount(folder)
    new_mounts = [folder for folder in wanted["mounts"] if folder not in old.get("mounts", ())]
    in_use = [*wanted["folders"], *wanted["mounts"]]
    # A former mount point is root's alone, so it is made anew if it is to hold files.
    kept = [
        made
        for made in old.get("made", ())
        if (made in wanted["mounts"] or made not in old["mounts"])
        and any(f"{folder}/".startswith(f"{made}/") for folder in in_use)
    ]
    remove_if_empty([made for made in old.get("made", ()) if made not in kept])
    for folder in new_mounts:
        nfs.refuse_hiding(folder)
    for folder in wanted["exports"]:
        nfs.refuse_link(folder)

    # Noted first, so that the next run can finish or undo one that is killed.
    made = {level for folder in wanted["folders"] + new_mounts for level in missing_levels(folder)}
    record = {
        **wanted,
        "made": sorted(made.union(kept)),
        "stop_server": old.get("stop_server") or bool(wanted["exports"] and not nfs.server_runs()),
    }
    save({**record, "accounts": [*old.get("accounts", ()), *wanted["accounts"]]})
    for folder in sorted(wanted["folders"]):
        changed |= make_folder(folder)
    changed |= set_accounts(wanted["accounts"], old.get("accounts", []))
    changed |= nfs.set_exports(wanted["exports"])
    if record["stop_server"] and not wanted["exports"]:
        nfs.stop_idle_server()
        record["stop_server"] = False
    for folder in wanted["mounts"]:
        changed |= nfs.mount(wanted["server"], folder)
    if any(wanted.values()):
        save({**record, "finished": True})
    else:
        RECORD.unlink()
        remove_if_empty([str(RECORD.parent)])
    return changed or any(old.get(name) != value for name, value in wanted.items())


def main() -> None:
    paths = {"type": "list", "elements": "path", "default": []}
    number = {"type": "int", "required": True}
    account = {"name": {"type": "str", "required": True}, "uid": number, "gid": number}
    module = AnsibleModule(
        {
            "folders": paths,
            "exports": {"type": "dict", "default": {}},
            "server": {"type": "str", "default": ""},
            "mounts": paths,
            "accounts": {"type": "list", "elements": "dict", "options": account, "default": []},
        }
    )
    if module.params["mounts"] and not module.params["server"]:
        module.fail_json(msg="mounts need a server", fix="Set htcondor_shared_dirs_server.")
    os.umask(0o022)
    try:
        module.exit_json(changed=share(module.params))
    except nfs.RefusedError as error:
        module.fail_json(msg=str(error), fix=error.fix)
    except OSError as error:
        module.fail_json(
            msg="the shared folders cannot be set up",
            fix="Mend what the evidence names, then run `up` again. NFS needs the kernel's "
            "modules nfs and nfsd, and a folder on a local disk.",
            evidence=str(error),
        )


if __name__ == "__main__":
    main()
