"""The repository, installed as an Ansible collection."""

import subprocess
import sys

from tests.manual import CHECKOUT


def install_collection(folder):
    """Return the collection's own folder. `folder` is then fit for ANSIBLE_COLLECTIONS_PATH."""
    install = ["collection", "install", "--offline", "--force", "-p", folder, CHECKOUT]
    galaxy = [sys.executable, "-m", "ansible.cli.galaxy"]
    result = subprocess.run([*galaxy, *install], input="", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return folder / "ansible_collections/kiso_htcondor/pool"
