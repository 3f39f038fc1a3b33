"""The hook, run as the starter runs it, and its parcel as the submit node unpacks it."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from kiso_htcondor.on_node import exit_hook, run_results
from kiso_htcondor.plan import run_jobs


@pytest.fixture
def sandbox(tmp_path):
    folder = tmp_path / "sandbox"
    side = run_results.side_folder(str(tmp_path / "run"))
    for made in (folder, side):
        made.mkdir()
    (hook := tmp_path / "hook.py").write_text(run_jobs.EXIT_HOOK)

    def run(script, *, inputs="true", ignored=(), **attributes):
        settings = {"folder": "/run", "ignored": ignored}
        (folder / exit_hook.SETTINGS).write_text(json.dumps(settings))
        subprocess.run(["sh", "-ec", inputs], cwd=folder, check=True)
        listing = run_jobs._LIST_INPUTS.partition("&& ")[2].rstrip("'")
        subprocess.run(["sh", "-c", listing], cwd=folder, check=True)
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
        ad = {"Iwd": folder, "OrigIwd": "/run", "KisoCopies": ""} | attributes
        (folder / ".job.ad").write_text("".join(f'{k} = "{v}"\n' for k, v in ad.items()))
        variables = {"_CONDOR_JOB_AD": folder / ".job.ad"}
        subprocess.run([sys.executable, "-IS", hook, "exit"], env=variables, check=True)
        if (folder / exit_hook.PARCEL).exists():
            (folder / exit_hook.PARCEL).rename(side / "7.0.tar")
        return unpacked()

    def unpacked():
        run_results.unpack_parcels(side)
        entries = run_results._side(str(tmp_path / "run"))
        files = {e[0][4:]: Path(e[7]).read_text() for e in entries if e[1] == "file"}
        told = run_results._what_parcels_say(side).get("7.0", {})
        return SimpleNamespace(files=files, left=told.get("left"), failed=told.get("unreadable"))

    return SimpleNamespace(**locals())


def test_a_job_with_nothing_to_add_sends_nothing(sandbox):
    sent = sandbox.run("echo >top; mkdir tmp .condor_creds; echo >.condor_creds/token")
    assert (sent.files, sent.failed) == ({}, None)


def test_a_restored_checkpoint_is_a_result_and_an_input_is_not(sandbox):
    sent = sandbox.run(
        "echo b >out/b",
        inputs="mkdir out data; echo a >out/a; echo >data/in",
        TransferInput="/home/me/data",
        TransferCheckpoint="out",
    )
    assert sent.files == {"only/out/a": "a\n", "only/out/b": "b\n"}


@pytest.mark.parametrize("afterwards", ["true", "rm in.tar.gz"])
def test_only_what_differs_from_an_input_archive_is_sent(sandbox, afterwards):
    with tarfile.open(sandbox.folder / "in.tar.gz", "w:gz") as tar:
        for name in ("top/same", "top/edited"):
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    with zipfile.ZipFile(sandbox.folder / "in.zip", "w") as archive:
        archive.writestr("z/same", "1")
        archive.writestr("z/edited", "1")
    script = f"""mkdir x; tar -xf in.tar.gz -C x --strip-components=1; echo 2 >x/edited
    {sys.executable} -m zipfile -e in.zip y; printf 2 >y/z/edited; {afterwards}"""
    sent = sandbox.run(script, TransferInput="in.tar.gz, in.zip")
    assert sent.files == {"only/x/edited": "2\n", "only/y/z/edited": "2"}
    assert sent.left.keys() == {"x/", "y/"}


def test_copies_go_by_where_htcondor_puts_them(sandbox):
    sent = sandbox.run(
        "mkdir -p d/e other; for f in a b d/e/c other/no _condor_stdout; do echo $f >$f; done",
        OrigIwd="/run/sub",
        KisoCopies="files streams",
        TransferOutput="a, b, d/e, .kiso-outputs",
        TransferOutputRemaps="a = ../moved; b=/var/tmp/b",
        Out="_condor_stdout",
        OriginalOut="logs/out",
    )
    assert sent.files == {
        "copies/moved": "a\n",
        "copies/outside/var/tmp/b": "b\n",
        "copies/sub/e/c": "d/e/c\n",
        "copies/sub/logs/out": "_condor_stdout\n",
    }


def test_a_link_out_of_the_sandbox_is_sent_as_its_content(sandbox, tmp_path):
    (tmp_path / "there").write_text("text")
    sent = sandbox.run("mkdir d; ln -s ../../there d/out; ln -s / d/root; ln -s nowhere d/../../x")
    assert (sent.files, list(sent.left)) == ({"only/d/out": "text"}, ["d/root"])


def test_a_failure_to_pack_is_told(sandbox):
    sent = sandbox.run("mkdir d; echo >d/x; ln -s /dev/full .kiso-outputs.new")
    assert "No space left" in sent.failed["."]


def test_a_parcel_that_is_cut_short_waits_and_one_that_leads_out_does_not(sandbox, tmp_path):
    with tarfile.open(sandbox.side / "7.0.tar", "w") as tar:
        link = tarfile.TarInfo("only/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        for name in ("only/link/inner", "../../up", str(tmp_path / "absolute"), "about.json"):
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    whole = (sandbox.side / "7.0.tar").read_bytes()
    (sandbox.side / "7.0.tar").write_bytes(whole[:1024])
    assert "only in part" in sandbox.unpacked().failed["."]

    (sandbox.side / "7.0.tar").write_bytes(whole)
    assert sandbox.unpacked().files == {"only/link/inner": ""}
    assert sorted(path.name for path in tmp_path.iterdir()) == [".run", "hook.py", "sandbox"]


def test_a_copy_goes_where_a_remap_with_an_escaped_semicolon_sends_it(sandbox):
    ad = {"TransferOutput": "a,b", "TransferOutputRemaps": r"a = x\;y ; b=z", "KisoCopies": "files"}
    assert sandbox.run("echo 1 >a; echo 2 >b", **ad).files == {
        "copies/x;y": "1\n",
        "copies/z": "2\n",
    }
