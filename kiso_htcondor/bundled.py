"""Where the roles and schemas are: inside an installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE if (_PACKAGE / "roles").is_dir() else _PACKAGE.parent

ROLES = _ROOT / "roles"
SCHEMAS = _ROOT / "schemas"
MODULES = ROLES / "_common/library"
MODULE_UTILS = ROLES / "_common/module_utils"
# The roles' own code, which the engine also runs on nodes so that the two cannot disagree.
FIREWALLS_PROGRAM = MODULE_UTILS / "htcondor/firewalls.py"
TRIAL_PROGRAM = MODULE_UTILS / "htcondor/trial.py"
