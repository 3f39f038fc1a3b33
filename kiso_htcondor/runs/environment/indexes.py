"""The user's own settings for package indexes. Their passwords stay on this computer."""

from __future__ import annotations

import configparser
import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from kiso_htcondor.runs.environment.declaration import Declaration, parse_toml

_AS_UV_HAS_IT = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}
_UV_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS")
_SHORT = {"-i": "index-url", "-f": "find-links"}
_OPTION = re.compile(
    r"(?m)^[\s-]*?(-[if]|--(?:extra-index-url|index-url|find-links|no-index))\b[ =]*(\S*)"
)
_LOGIN = re.compile(r"""https?://([^\s/@:"']*):?([^\s/@"']*)@([^\s/:"',]+)""")
_LEAST_TOKEN = 12


class Indexes:
    """uv reads its own settings. pip's count where those name no index, and there is no lock."""

    def __init__(self, declaration: Declaration) -> None:
        files = [*_uv_files(declaration.path.parent), declaration.path.with_name("pyproject.toml")]
        texts = {path: path.read_text("utf-8-sig", "replace") for path in files if path.is_file()}
        settings = [_uv_table(path, text) for path, text in texts.items()]
        is_set = any(map(os.environ.get, _UV_INDEXES)) or declaration.kind == "uv.lock"
        is_set |= any(key in each for each in settings for key in ("index", "index-url"))
        pip = _with_own_options({} if is_set else _pip_settings(), declaration)
        self.variables = _uv_variables(pip, declaration)
        has_none = pip.get("no-index", "0").lower() in ("1", "true", "yes", "on")
        self.options = ["--no-index"] if has_none else []
        self.insecure_hosts = self.variables.get("UV_INSECURE_HOST", "").split()
        lists = (text for path, text in declaration.texts.items() if path.name != "uv.lock")
        said = os.path.expandvars(" ".join([*self.variables.values(), *texts.values(), *lists]))
        self._logins = {
            host.lower(): (unquote(user), unquote(password))
            for user, password, host in _LOGIN.findall(said)
        } | dict(_named_logins(settings))
        # Some indexes take a token as part of their path.
        paths = (url.split("/")[1:] for url in re.findall(r"""https?://([^\s"',]+)""", said))
        self._tokens = {part for path in paths for part in path if len(part) >= _LEAST_TOKEN}

    def login_for(self, url: str) -> tuple[str, str] | None:
        return self._logins.get(urlsplit(url).hostname or "")

    def is_open_to_nodes(self, url: str) -> bool:
        """A node may be told the address only if nothing in it is a secret."""
        parts = urlsplit(url)
        has_token = parts.username or parts.query or "/t/" in parts.path
        has_token = has_token or not self._tokens.isdisjoint(parts.path.split("/")[:-1])
        return parts.scheme in ("http", "https") and not (has_token or self.login_for(url))


def _uv_table(path: Path, text: str) -> dict[str, Any]:
    document = parse_toml(path, text)
    return dict(
        document.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else document
    )


def _with_own_options(pip: dict[str, str], declaration: Declaration) -> dict[str, str]:
    """Those in a list of requirements, which a package's build needs too."""
    is_list = declaration.kind in ("requirements", "conda")
    for text in declaration.texts.values() if is_list else ():
        for option, written in _OPTION.findall(os.path.expandvars(text)):
            name = _SHORT.get(option, option[2:])
            is_path = name == "find-links" and "://" not in written
            value = (declaration.path.parent / written).as_uri() if is_path else written or "1"
            adds = name in ("extra-index-url", "find-links")
            pip[name] = f"{pip.get(name, '')} {value}" if adds else value
    return pip


def _uv_variables(pip: dict[str, str], declaration: Declaration) -> dict[str, str]:
    variables = {
        name: ("," if key == "find-links" else " ").join(pip[key].split())
        for key, name in _AS_UV_HAS_IT.items()
        if key in pip
    }
    if declaration.kind in ("requirements", "conda"):  # as pip, take the best of all indexes
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return variables | {name: value for name, value in os.environ.items() if name.startswith("UV_")}


def _named_logins(settings: list[dict[str, Any]]) -> Iterator[tuple[str, tuple[str, str]]]:
    """uv itself says what is wrong with an index that is no table."""
    for index in (i for each in settings for i in each.get("index", ()) if isinstance(i, dict)):
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", str(index.get("name"))).upper()
        user, password = (os.environ.get(f"{prefix}_{key}", "") for key in ("USERNAME", "PASSWORD"))
        if user or password:
            yield urlsplit(str(index.get("url"))).hostname or "", (user, password)


def _uv_files(folder: Path) -> list[Path]:
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    named = map(Path, filter(None, [os.environ.get("UV_CONFIG_FILE")]))
    above = (each / "uv.toml" for each in (folder, *folder.parents))
    return [Path("/etc/uv/uv.toml"), user / "uv/uv.toml", *above, *named]


def _pip_settings() -> dict[str, str]:
    """In pip's own order, of which the last wins."""
    home, named = Path.home(), os.environ.get("PIP_CONFIG_FILE", "")
    folders = [
        *(Path(each, "pip") for each in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")),
        *(Path("/etc"), Path("/Library/Application Support/pip"), home / ".pip"),
        home / "Library/Application Support/pip",
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "pip"),
        *map(Path, filter(None, [os.environ.get("VIRTUAL_ENV")])),
    ]
    parser, settings = configparser.RawConfigParser(strict=False), dict[str, str]()
    for path in (
        [] if named == os.devnull else [*(folder / "pip.conf" for folder in folders), Path(named)]
    ):
        with contextlib.suppress(configparser.Error, UnicodeError):  # pip itself would not run
            parser.read(path)
    for section in filter(parser.has_section, ("global", "install")):
        settings |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    variables = ((name, value) for name, value in os.environ.items() if name.startswith("PIP_"))
    settings |= {name[4:].lower().replace("_", "-"): value for name, value in variables}
    return {key: value for key, value in settings.items() if value}
