"""Jobs, DAG scripts and drivers get the packages that their project declares."""

import contextlib
import json
from pathlib import Path

import pytest

from kiso_htcondor.on_node.installed import ENVIRONMENTS, INSTALLER_SOCKET
from tests.live import mirrors
from tests.live.lab import USER
from tests.live.pool import command
from tests.live.runs.folders import folder_with, job, results, said
from tests.stand_ins.python_packages import sdist, source_tree, wheel

SHOW = "import sys, tool, old, own\nprint(tool.version, old.version, own.version, *sys.argv[1:])\n"
NODE = "executable = {}\narguments = {}\noutput = $(JOB).out\nerror = $(JOB).err\n{}\nqueue\n"
TAMPER = """#!/bin/sh
. .venv/bin/activate
file=$(python -c 'import tool; print(tool.__file__)')
echo x >>"$file" || rm "$file" || touch "$VIRTUAL_ENV/bin/ls" || tool is safe
chirp=$(condor_config_val LIBEXEC)/condor_chirp
for path in ../../.ssh/authorized_keys ../.inputs/index.json all.dag; do
    $chirp fetch "$path" stolen >/dev/null 2>&1 && echo "read $path"
done
exit 0
"""


@pytest.fixture
def index(tmp_path):
    wheel(tmp_path, "tool", "1.0")
    wheel(tmp_path, "tool", "2.0")
    sdist(tmp_path, "old", "0.3")
    return mirrors.settings(tmp_path)


def installed(node):
    return set(node.run(f"ls {ENVIRONMENTS}").stdout.split())


def recorded(report):
    return json.loads(Path(report["output"], "run.json").read_text())["environment"]


def test_every_way_of_starting_python_gets_the_packages(pool, index):
    lab = pool.lab
    folder = folder_with(lab, {"requirements.txt": "tool<2\nold\n", **source_tree("own", "5")})
    sends = "transfer_input_files = show.py"
    files = {
        "bare.sub": NODE.format("python", "show.py bare", sends),
        "system.sub": NODE.format("/usr/bin/python3", "show.py system", sends),
        "laptop.sub": NODE.format(folder / ".venv/bin/python", "show.py laptop", sends),
        "local.sub": NODE.format("show.py", "local", "universe = local"),
        "shebang.sub": NODE.format("show.py", "shebang", ""),
        "console.sub": NODE.format("own", "console", ""),
        "tamper.sub": NODE.format("tamper.sh", "", ""),
    }
    dag = "".join(f"JOB {name.removesuffix('.sub')} {name}\n" for name in files)
    files |= {"all.dag": f"{dag}SCRIPT POST bare after.sh\n", ".venv/pyvenv.cfg": ""}
    files |= {"show.py": f"#!/usr/bin/env python3\n{SHOW}", "tamper.sh": TAMPER}
    folder_with(lab, files | {"after.sh": "#!/bin/sh\npython show.py script >script.out\n"}, folder)

    report = command(lab, "run", folder / "all.dag", env=index)

    made = results(report)
    for way in ("bare", "system", "laptop", "local", "shebang", "script"):
        assert made[f"{way}.out"] == f"1.0 0.3 5 {way}\n"
    assert (made["console.out"], made["tamper.out"]) == (
        "own 5 console\n",
        "tool 1.0 is safe\nread all.dag\n",
    )
    assert not {"show.py", "tamper.sh", "kiso-launcher.py"} & made.keys()
    assert not (folder / "build").exists()
    environment = recorded(report)
    versions = {package["name"]: package["version"] for package in environment["packages"]}
    assert versions == {"tool": "1.0", "old": "0.3", "own": "5"}
    assert set(environment["ids"]) <= installed(pool.worker)

    # With no index at all, and an edit of the project's own package.
    (folder / "src/own/__init__.py").write_text("version = 'edited'\n")
    again = command(
        lab,
        "exec",
        lab.folder / "experiment.yml",
        "--",
        "python",
        "show.py",
        cwd=folder,
        env=mirrors.settings(),
    )
    assert results(again)["stdout"] == "1.0 0.3 edited\n"
    assert recorded(again)["ids"][0] == environment["ids"][0]

    pruned = command(lab, "runs", "--prune")
    assert {report["run"], again["run"]} <= set(pruned["pruned"])
    assert not set(environment["ids"]) & (installed(pool.worker) | installed(pool.head))
    left = pool.head.run("ls -A kiso-runs kiso-runs/.packages", user=USER).stdout
    assert not any(word in left for word in (report["run"], *environment["ids"]))


@pytest.mark.long
def test_a_jobs_own_policy_requirements_and_pool_paths_hold_in_an_environment(pool, index):
    pool.head.run("mkdir -p /var/tmp/own; echo input >/var/tmp/own/in; chmod 777 /var/tmp/own")
    more = """max_retries = 1
        transfer_input_files = /var/tmp/own/in
        transfer_output_files = made
        transfer_output_remaps = "made = /var/tmp/own/made$(Process)"
        """
    script = "tool $(cat in) >made; grep ^Requirements .job.ad; grep -q 'Completions = 1' .job.ad"

    for own in ("", 'requirements = TARGET.Arch == "X86_64"'):
        file = job(pool.lab, script, 2, more + own, {"requirements.txt": "tool"})
        report = command(pool.lab, "run", file, env=index)
        made = results(report)
        assert made["outside/var/tmp/own/made1"] == "tool 2.0 input\n"
        assert [row["attempts"] for row in report["jobs"]] == [2, 2]
        assert "KisoSystems" in made["out.0"]
        assert ('Arch == "X86_64"' in made["out.0"]) is bool(own)


@pytest.mark.long
def test_resume_keeps_the_packages_until_the_declaration_changes(pool, index, tmp_path):
    lab = pool.lab
    file = job(lab, "tool $1; [ $1 = 0 ] || [ -e go ]", 2, files={"requirements.txt": "tool>=1\n"})
    first = command(lab, "run", file, status=1, env=index)
    wheel(tmp_path, "tool", "3.0")
    assert results(command(lab, "resume", status=1, env=index))["out.1"] == "tool 2.0 1\n"

    file.with_name("requirements.txt").write_text("tool>=3\n")
    file.with_name("job.sh").write_text("#!/bin/sh\ntool $1\n")
    last = command(lab, "resume", "--run", first["run"], env=index)
    assert [results(last)[f"out.{n}"] for n in range(2)] == ["tool 2.0 0\n", "tool 3.0 1\n"]


@pytest.mark.long
def test_a_conflict_is_placed_and_no_requirements_passes_it_by(pool, index):
    lab, files = pool.lab, {"requirements.txt": "old\ntool>9\n", "a.py": ""}
    file = job(lab, "command -v tool || echo none", files=files)

    [problem] = command(lab, "run", file, status=2, env=index)["problems"]
    assert (Path(problem["file"]).name, problem["line"]) == ("requirements.txt", 2)
    assert "--no-requirements" in problem["fix"]
    assert results(command(lab, "run", file, "--no-requirements"))["out.0"] == "none\n"


@pytest.mark.long
def test_a_full_disk_is_named_first_and_later_keeps_jobs_off_its_node(pool, index, tmp_path):
    lab, worker = pool.lab, pool.worker
    wheel(tmp_path, "large", files={"large/data": bytes(30 << 20)})
    file = job(lab, "large", files={"requirements.txt": "tool\nlarge\n"})

    @contextlib.contextmanager
    def full():
        """The installer's socket stays in reach."""
        worker.run(
            f"""mkdir -p /run/beneath; mount --bind --make-private {ENVIRONMENTS} /run/beneath
            mount -t tmpfs -o size=110m,mode=711,uid=daemon tmpfs {ENVIRONMENTS}
            ln -s /run/beneath/{INSTALLER_SOCKET} {ENVIRONMENTS}"""
        )
        try:
            yield
            assert not installed(worker)
        finally:
            worker.run(f"umount --lazy {ENVIRONMENTS} /run/beneath")

    with full():
        for _ in range(2):
            [problem] = command(lab, "run", file, status=2, env=index)["problems"]
            assert (problem["line"], "too full" in problem["message"]) == (2, True)
    command(lab, "run", file, env=index)
    with full():
        stalled = command(lab, "run", file, status=1, env=index, timeout=90)
        assert "cannot be installed on worker: No space left" in said(stalled)
    assert results(command(lab, "resume", env=index))["out.0"] == "large 1.0\n"
