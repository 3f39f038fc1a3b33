"""The firewalls that filter on this node."""

from __future__ import annotations

import json
import re
import shlex
import shutil
from typing import Any

from .commands import ask, run

MARK = "kiso-htcondor"
_LEFT_ALONE = ("firewalld", "kiso_htcondor_fence")  # tables of nftables


class Firewall:
    """One place that must let a port in."""

    name: str
    ports: set[int]

    def open(self, port: int) -> None:
        run("sh", "-c", self.at_boot(port))

    def close(self, port: int) -> None:
        raise NotImplementedError

    def at_boot(self, port: int) -> str:
        """Return the command that opens the port again, if this firewall forgets its rules."""
        return ""


class FirewalldZone(Firewall):
    def __init__(self, zone: str, listing: str) -> None:
        self.name, self._zone = f"firewalld {zone}", f"--zone={zone}"
        listed = re.findall(r"^\s*ports:(.*)", listing, re.MULTILINE)[0]
        self.ports = {int(port) for port in re.findall(r" (\d+)/tcp", listed)}

    def open(self, port: int) -> None:
        self._change(f"--add-port={port}/tcp")

    def close(self, port: int) -> None:
        self._change(f"--remove-port={port}/tcp")

    def _change(self, option: str) -> None:
        # No --reload, which would drop the rules that others added at run time.
        run("firewall-cmd", "--permanent", self._zone, option)
        run("firewall-cmd", self._zone, option)


class Ufw(Firewall):
    def __init__(self, status: str) -> None:
        self.name = "ufw"
        self.ports = {int(p) for p in re.findall(r"^(\d+)/tcp +ALLOW +Anywhere", status, re.M)}

    def open(self, port: int) -> None:
        run("ufw", "prepend", "allow", f"{port}/tcp", "comment", MARK)

    def close(self, port: int) -> None:
        run("ufw", "delete", "allow", f"{port}/tcp")


class IptablesInput(Firewall):
    def __init__(self, program: str, listing: str) -> None:
        self.name = program
        self.ports = {int(port) for port in re.findall(rf"--dport (\d+) .*{MARK}", listing)}

    def close(self, port: int) -> None:
        run(self.name, "-D", *self._rule(port).split())

    def at_boot(self, port: int) -> str:
        return f"{self.name} -C {self._rule(port)} || {self.name} -I {self._rule(port)}"

    def _rule(self, port: int) -> str:
        return f"INPUT -p tcp --dport {port} -m comment --comment {MARK} -j ACCEPT"


class NftablesChain(Firewall):
    """A packet must pass every input chain, so a table of our own could not let it in."""

    def __init__(self, chain: list[str], rules: list[dict[str, Any]]) -> None:
        self.name, self._chain = "nftables " + " ".join(chain), chain
        self._handles = {
            int(rule["comment"].split()[1]): rule["handle"]
            for rule in rules
            if rule.get("comment", "").startswith(f"{MARK} ")
        }
        self.ports = set(self._handles)

    def close(self, port: int) -> None:
        run("nft", "delete", "rule", *self._chain, "handle", str(self._handles[port]))

    def at_boot(self, port: int) -> str:
        chain = " ".join(map(shlex.quote, self._chain))
        comment = f"'\"{MARK} {port}\"'"
        return (
            f"nft list chain {chain} | grep -qF {comment} ||"
            f" nft insert rule {chain} tcp dport {port} accept comment {comment}"
        )


def filtering() -> list[Firewall]:
    found: list[Firewall] = []
    zones = ask("firewall-cmd", "--list-all-zones").strip()
    default_zone = zones and run("firewall-cmd", "--get-default-zone").strip()
    for listing in re.split(r"\n(?=\S)", zones) if zones else []:
        zone, *state = listing.partition("\n")[0].split()
        if (state or zone == default_zone) and "target: ACCEPT" not in listing:
            found.append(FirewalldZone(zone, listing))
    status = ask("ufw", "status")
    if "Status: active" in status:
        found.append(Ufw(status))
    if not found:  # both of those may be what wrote the iptables rules
        for program in ("iptables", "ip6tables"):
            listing = ask(program, "-S", "INPUT")
            if re.search("DROP|REJECT", listing):
                found.append(IptablesInput(program, listing))
    return found + _nftables_chains()


def _nftables_chains() -> list[Firewall]:
    items = json.loads(ask("nft", "-j", "list", "ruleset") or "{}").get("nftables", [])
    found: list[Firewall] = []
    for chain in (item["chain"] for item in items if item.get("chain", {}).get("hook") == "input"):
        family, table, name = chain["family"], chain["table"], chain["name"]
        by_iptables = name == "INPUT" and family != "inet" and shutil.which("iptables")
        if family not in ("inet", "ip", "ip6") or table in _LEFT_ALONE or by_iptables:
            continue
        rules = [item["rule"] for item in items if "rule" in item]
        rules = [rule for rule in rules if (rule["family"], rule["table"]) == (family, table)]
        own = [rule for rule in rules if rule["chain"] == name]
        verdicts = {key for rule in own for step in rule["expr"] for key in step}
        if chain.get("policy") == "drop" or verdicts & {"drop", "reject", "jump", "goto", "vmap"}:
            found.append(NftablesChain([family, table, name], own))
    return found


def open_ports() -> list[int] | None:
    """Return the ports that every firewall lets in, or None where nothing filters."""
    port_sets = [firewall.ports for firewall in filtering()]
    return sorted(set.intersection(*port_sets)) if port_sets else None
