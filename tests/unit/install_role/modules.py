"""The install role's modules, imported under the names that Ansible gives them on a node."""

import runpy
from importlib import import_module
from types import SimpleNamespace

from ansible import module_utils

from kiso_htcondor.bundled import ROLES

_ROLE = ROLES / "htcondor_install"
module_utils.__path__.append(str(_ROLE / "module_utils"))

commands = import_module("ansible.module_utils.htcondor_commands")
node = import_module("ansible.module_utils.htcondor_node")
packages = SimpleNamespace(**runpy.run_path(_ROLE / "library/htcondor_packages.py"))
