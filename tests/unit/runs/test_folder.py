"""What goes to the pool, and what stays."""

import os
import subprocess

import jwt
import pytest

from kiso_htcondor.base.errors import InputError
from kiso_htcondor.condor.foreign_tokens import HEADING
from kiso_htcondor.load import load
from kiso_htcondor.runs.project.credentials import credential_files
from kiso_htcondor.runs.project.scan import read_folder
from kiso_htcondor.runs.store.output import Output
from tests.stand_ins.ssh_server import new_key

TOKEN = jwt.encode({"sub": "someone"}, "k" * 32)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, newline="")


def files_of(folder, credentials=()):
    inputs = read_folder(folder, credentials).inputs
    return {name for name, given in inputs.items() if given.kind != "folder"}


def test_what_no_job_needs_is_left_out_and_named(tmp_path):
    kept = {
        "job.sub": "",
        "env/data": "",
        "results/mine.txt": "",
        "keys.py": 'HEADER = "-----BEGIN RSA PRIVATE KEY-----"\n',
        "asked.py": "#\nhttps://discuss.example.org/t/how-to-save-the-best-model/84608\n",
        "ask.sh": "export OS_PASSWORD=$TYPED\n",
    }
    secrets = {
        "a.txt": f"{TOKEN}\n",
        "b.json": f'{{"id_token": "{TOKEN}"}}',
        "c.sh": "export OS_APPLICATION_CREDENTIAL_SECRET=abc\n",
    }
    write(tmp_path, {**kept, **secrets, ".git/config": "", "x/py/pyvenv.cfg": ""})
    new_key(tmp_path / "slice").with_suffix(".pub").unlink()
    write(Output(tmp_path / "results/one", "one").files, {"old": ""})
    write(Output(tmp_path, "two").files, {"old": ""})
    os.mkfifo(tmp_path / "pipe")

    assert files_of(tmp_path) == kept.keys()
    said = list(read_folder(tmp_path, ()).omissions())
    assert "left out (credentials): a.txt, b.json, c.sh, slice" in said
    assert "left out (earlier results): .kiso-run, files, results/one" in said


def test_the_files_that_the_experiment_names_stay_under_any_name(tmp_path):
    site = "{kind: ssh, key: k, resources: {machines: [{labels: [a], address: 10.0.0.1}]}}"
    text = f"sites: [{site}]\ndeployment: {{htcondor: [{{kind: personal, labels: [a]}}]}}\n"
    write(tmp_path, {"experiment.yml": text, "k": "opaque"})
    (tmp_path / "alias").hardlink_to(tmp_path / "k")
    credentials = credential_files(load(tmp_path / "experiment.yml"))
    assert files_of(tmp_path, credentials) == {"experiment.yml"}


@pytest.mark.parametrize(
    "rules",
    [
        "*.log\n!keep.log",
        "/a.log\ndata/",
        "**/deep/*\r\n# x\r\n",
        "\ufeff*\n!*/\n!*.log",
        "data\n!data/x",
        "data/**\n!data/x\nsrc/*\n!src/deep",
    ],
)
def test_kisoignore_agrees_with_git(tmp_path, rules):
    names = ["a.log", "keep.log", "data/x", "src/data", "src/a.log", "src/deep/y", "src/z"]
    write(tmp_path, dict.fromkeys(names, "") | {".kisoignore": rules, "src/.kisoignore": "z\n!a.*"})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.kisoignore"]
    listing = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert files_of(tmp_path) == set(listing.stdout.split())


def test_a_bad_pattern_is_placed(tmp_path):
    write(tmp_path, {".kisoignore": "fine\nbad\\\n"})
    with pytest.raises(InputError, match=r"\.kisoignore:2"):
        read_folder(tmp_path, ())


def test_a_link_out_of_the_folder_goes_as_what_it_points_to(tmp_path):
    write(tmp_path, {"job/own": "", "data/set": "1", "data/token": TOKEN})
    links = {"job/data": "../data", "job/same": tmp_path / "job/own", "job/broken": "gone"}
    for name, target in (links | {"job/up": "..", "data/again": "."}).items():
        (tmp_path / name).symlink_to(target)
    folder = read_folder(tmp_path / "job", ())
    kinds = {name: given.target or given.kind for name, given in folder.inputs.items()}
    assert kinds == {"own": "file", "same": "own", "data": "folder", "data/set": "file"}
    assert folder.left_out.keys() == {"broken", "up", "data/again", "data/token"}


def test_token_files_stay_whether_the_experiment_names_them_or_not(tmp_path):
    site = "{kind: ssh, resources: {machines: [{labels: [a], address: 10.0.0.1}]}}"
    entry = "{kind: submit, labels: [a], join: {manager: cm.example.org, token_file: named}}"
    text = f"sites: [{site}]\ndeployment: {{htcondor: [{entry}]}}\n"
    tokens = {
        "named": f"{'# a long preface' * 2000}\n{TOKEN}\n",
        "invited": f"{HEADING} for ann\n{TOKEN}\n",
        "pasted": f"{HEADING} for ann\r\n  {TOKEN[:30]}\r\n  {TOKEN[30:]}\r\n",
    }
    write(tmp_path, {"experiment.yml": text, "notes.md": f"{HEADING}s\nAsk Ann.\n", **tokens})
    credentials = credential_files(load(tmp_path / "experiment.yml"))
    assert files_of(tmp_path, credentials) == {"experiment.yml", "notes.md"}
    said = list(read_folder(tmp_path, credentials).omissions())
    assert said == ["left out (credentials): invited, named, pasted"]
