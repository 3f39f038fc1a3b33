"""`--local`, against a bare install of the package, and against release 07508a7."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.contenders import FLOOR_CONFIG, first_job
from benchmarks.figures import timed
from kiso_htcondor.base.progress import Progress
from kiso_htcondor.commands.init import starter_file
from kiso_htcondor.plan.transfer_plugins import WITHOUT_OAUTH
from kiso_htcondor.sites.local.containers import LIMITS, Containers
from kiso_htcondor.sites.local.image import BOOT, USER, ensure_image
from tests.live import images
from tests.live.lab import CLI
from tests.live.releases.test_upgrade import release
from tests.live.turns import turn_for_hosts
from tests.manual import CHECKOUT

INSTALL = "apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy condor"
NO_SERVICES = (
    "printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d"
)
PLUGIN_SETTINGS = "\n".join(WITHOUT_OAUTH)
ONE_JOB = "run --up --down --local, one job"
# Its job runs in place, as ours does on a personal pool. One that transfers takes a second longer.
FLOOR_SCRIPT = f"""cat >/etc/condor/config.d/floor <<'END'
{FLOOR_CONFIG.format(manager="127.0.0.1", roles="Personal")}
{PLUGIN_SETTINGS}
END
until systemctl start condor 2>/dev/null; do sleep 0.05; done
cd /home/{USER}
runuser -u {USER} -- sh -e <<'END'
{first_job(transfer="if_needed")}
END
"""


def first_image(_):
    work, base, made = "the first image", "localhost/kiso-htcondor-base:benchmark", []
    images.podman("tag", images.base(), base)  # under another name, no image is made of it yet
    options = ["--rm", "--network=host", *LIMITS, *images.PODMAN.facts.run_options]
    script = f"{NO_SERVICES}; {INSTALL}"
    try:
        timed(work, "floor", lambda: images.podman("run", *options, base, "sh", "-ec", script))
        timed(work, "ours", lambda: made.append(ensure_image(images.PODMAN, Progress(), base=base)))
    finally:
        images.podman("rmi", *made, base)


def floor(image, busy_lock):
    """One container runs one job, with no hub, login, Ansible, health check or report."""
    containers = Containers(images.PODMAN, "kiso-htcondor-floor", busy_lock)
    try:
        containers.start_node(1, ["--network=none"], image, BOOT)
        images.PODMAN.run("exec", "-i", containers.name_of(1), "sh", "-e", stdin=FLOOR_SCRIPT)
    finally:
        containers.remove(containers.find().values())


def local(_):
    with tempfile.TemporaryDirectory() as scratch, turn_for_hosts():
        folder, old = Path(scratch, "project"), Path(scratch, "07508a7")
        for each in (folder, old):
            each.mkdir()
        shutil.copy(CHECKOUT / "examples/distributed/experiment.yml", folder / "four.yml")
        (folder / "one.yml").write_text(starter_file("personal"))
        (folder / "job.sub").write_text("executable = /bin/true\nqueue\n")
        common = {"XDG_STATE_HOME": scratch, "KISO_HTCONDOR_BASE_IMAGE": images.base()}
        contenders = {"07508a7": release("07508a7", old), "ours": {"PYTHONPATH": CHECKOUT}}
        for who, own in contenders.items():

            def command(*words, own=own):
                options = {"cwd": folder, "env": os.environ | common | own, "capture_output": True}
                return lambda: subprocess.run([*CLI, *words, "--local"], check=True, **options)

            one_job = command("run", "job.sub", "one.yml", "--up", "--down")
            try:
                one_job()  # which builds the image, and compiles the modules
                timed(ONE_JOB, who, one_job)
                timed("up --local, 4 new nodes", who, command("up", "four.yml"))
            finally:
                for file in ("one.yml", "four.yml"):
                    command("down", file, "--force")()
        image = ensure_image(images.PODMAN, Progress(), base=images.base())
        timed(ONE_JOB, "floor", lambda: floor(image, Path(scratch, "busy.lock")))
