"""Where the roles and schemas are: inside an installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE if (_PACKAGE / "roles").is_dir() else _PACKAGE.parent

ROLES = _ROOT / "roles"
SCHEMAS = _ROOT / "schemas"
