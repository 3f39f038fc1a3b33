"""Kiso's own installer, made to run with no vendor's repository in reach."""

import json
from importlib.metadata import distribution

import yaml

EMPTY_PEGASUS = """
mkdir -p /tmp/pegasus/DEBIAN
printf '%s\\n' 'Package: pegasus' 'Version: 0' 'Architecture: all' 'Maintainer: none' \\
    'Description: empty' >/tmp/pegasus/DEBIAN/control
dpkg-deb --build /tmp/pegasus && dpkg --install /tmp/pegasus.deb
"""


def offline_playbook(lab, first_tasks=()):
    """Write the installed Kiso's playbook, less the tasks that name a URL."""
    installed = distribution("kiso").locate_file("kiso/deployment/htcondor/main.yml")
    [play] = yaml.safe_load(installed.read_text())
    offline = [task for task in play["tasks"] if "://" not in json.dumps(task)]
    playbook = lab.home / "main.yml"
    playbook.write_text(yaml.safe_dump([play | {"tasks": [*first_tasks, *offline]}]))
    return playbook
