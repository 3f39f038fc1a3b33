"""A simulated machine: its files, its daemons and its queue."""

import itertools
import re
from dataclasses import dataclass, field
from functools import cache

import jwt
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from kiso_htcondor.model import node_files

# As the value of a daemon's _DEBUG setting, and of any setting.
CRASH, UNPARSABLE = "crash", "unparsable"


@dataclass
class Job:
    seconds: int  # that it still needs
    runs_on: str | None = None  # an address
    evicted_from: str | None = None
    run: str = ""


@dataclass
class Machine:
    address: str
    alive: bool = True
    files: dict[str, bytes] = field(default_factory=dict)
    version: str | None = None  # of the installed HTCondor
    queue: list[Job] = field(default_factory=list)
    runs: dict[str, bool] = field(default_factory=dict)  # whether each has been fetched
    latecomers: list[Job] = field(default_factory=list)  # submitted just after the next count
    job_files: list[list] = field(default_factory=list)  # in shared folders: path, size and time
    fetched_files: list[list] = field(default_factory=list)  # by its runs, from any machine
    enabled: bool = False
    # What the daemons have read, which may no longer be what the files say.
    daemons: frozenset[str] = frozenset()
    settings: dict[str, str] = field(default_factory=dict)
    settings_at_start: dict[str, str] = field(default_factory=dict)
    running_version: str | None = None
    token: str = ""
    signing_key: bytes = b""
    started_at: float = 0
    # The collector's: when it last heard of each address and daemon, and the ad.
    heard: dict[tuple[str, str], tuple[float, dict]] = field(default_factory=dict)

    @property
    def hostname(self):
        return f"host{self.address.rpartition('.')[2]}"

    @property
    def takes_jobs(self):
        return "schedd" in self.daemons and "SUBMIT_REQUIREMENT_KisoClosed" not in self.settings

    def state(self, name):
        return self.files.get(f"{node_files.STATE_FOLDER}/{name}", b"").decode()

    def settings_on_disk(self):
        paths = sorted(p for p in self.files if p.startswith(f"{node_files.CONFIG_FOLDER}/"))
        return _parse(b"".join(self.files[path] for path in paths))

    def start(self, now):
        self.started_at, self.running_version = now, self.version
        self.settings_at_start = self.settings_on_disk()
        self.restart_collector()
        self.reconfig()

    def restart_collector(self):
        self.signing_key = self.files.get(node_files.SIGNING_KEY, b"")

    def reconfig(self):
        self.settings = self.settings_on_disk()
        self.token = self.files.get(node_files.TOKEN, b"").decode().strip()
        names = self.settings_at_start.get("DAEMON_LIST", "MASTER").split(", ")
        self.daemons = frozenset(
            name.lower() for name in names if self.settings.get(f"{name}_DEBUG") != CRASH
        )

    def admits(self, other, right):
        """Judge a machine's token as this one's collector would."""
        if "collector" not in self.daemons or other.settings.get("CONDOR_HOST") != self.address:
            return False
        if other is self:
            return True
        claims = _claims(other.token.partition("\n")[0], self.signing_key)
        return (
            f"condor:/{right}" in claims.get("scope", "").split()
            and claims["jti"] not in self.settings["SEC_TOKEN_REVOCATION_EXPR"]
        )


@cache
def _parse(text):
    return dict(re.findall(r"(?m)^(\w+) = ?(.*)", text.decode()))


@cache
def _claims(token, key_file):
    secret = bytes(a ^ b for a, b in zip(key_file, itertools.cycle(b"\xde\xad\xbe\xef")))
    key = HKDF(SHA256(), length=32, salt=b"htcondor", info=b"master jwt").derive(secret)
    try:
        return jwt.decode(token, key, algorithms=["HS256"])
    except jwt.InvalidTokenError:
        return {}
