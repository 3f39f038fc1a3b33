"""The user's own settings for package indexes. Their passwords stay on this computer."""

from __future__ import annotations

import configparser
import contextlib
import os
import re
from pathlib import Path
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
_LOGIN = re.compile(r"https?://[^\s/@\"']+@[^\s/\"',]+")


class Indexes:
    """uv reads its own settings. pip's count where those name no index, and there is no lock."""

    def __init__(self, declaration: Declaration) -> None:
        files = [*_uv_files(declaration.path.parent), declaration.path.with_name("pyproject.toml")]
        texts = {path: path.read_text(errors="replace") for path in files if path.is_file()}
        documents = {path: parse_toml(path, text) for path, text in texts.items()}
        settings = [
            each.get("tool", {}).get("uv", {}) if path.name == "pyproject.toml" else each
            for path, each in documents.items()
        ]
        is_set = any(map(os.environ.get, _UV_INDEXES)) or declaration.kind == "uv.lock"
        is_set |= any(key in each for each in settings for key in ("index", "index-url"))
        pip = {} if is_set else _pip_settings()
        for text in declaration.texts.values():  # a build needs these too
            for option, value in _OPTION.findall(os.path.expandvars(text)):
                name = _SHORT.get(option, option[2:])
                is_path = name == "find-links" and "://" not in value
                value = str(declaration.path.parent / value) if is_path else value
                pip[name] = (
                    f"{pip.get(name, '')} {value}"
                    if "extra" in name or "links" in name
                    else value or "1"
                )
        self.variables = {
            v: " ".join(pip[key].split()) for key, v in _AS_UV_HAS_IT.items() if key in pip
        }
        if links := pip.get("find-links"):
            self.variables["UV_FIND_LINKS"] = ",".join(links.split())
        if declaration.kind in ("requirements", "conda"):  # as pip, take the best of all indexes
            self.variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
        self.variables |= {
            name: value for name, value in os.environ.items() if name.startswith("UV_")
        }
        self.options = (
            ["--no-index"] if pip.get("no-index", "0").lower() in ("1", "true", "yes", "on") else []
        )
        self.insecure_hosts = self.variables.get("UV_INSECURE_HOST", "").split()
        said = [*self.variables.values(), *texts.values(), *declaration.texts.values()]
        urls = map(urlsplit, _LOGIN.findall(os.path.expandvars(" ".join(said))))
        self._logins = {
            u.hostname: (unquote(u.username or ""), unquote(u.password or "")) for u in urls
        }
        for index in (index for each in settings for index in each.get("index", ())):
            prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
            login = (
                os.environ.get(f"{prefix}_USERNAME", ""),
                os.environ.get(f"{prefix}_PASSWORD", ""),
            )
            if any(login):
                self._logins[urlsplit(index.get("url", "")).hostname] = login

    def login_for(self, url: str) -> tuple[str, str] | None:
        return self._logins.get(urlsplit(url).hostname)

    def is_open_to_nodes(self, url: str) -> bool:
        """A node may be told the address only if nothing in it is a secret."""
        parts = urlsplit(url)
        has_token = parts.username or parts.query or "/t/" in parts.path
        return parts.scheme in ("http", "https") and not (has_token or self.login_for(url))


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
