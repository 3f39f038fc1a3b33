"""Which recorded machine each of the file's nodes is, wherever it now stands in the file."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from kiso_htcondor.load import zone_of
from kiso_htcondor.load.names import checksum
from kiso_htcondor.load.ssh_sites import machine_id, with_host_key_aliases
from kiso_htcondor.model.experiment import Node
from kiso_htcondor.model.identity import Identity, stem
from kiso_htcondor.model.login import SshLogin

# These change when other machines come and go.
_NOT_TRAITS = ("labels", "number", "count", "networks", "name")


def as_declared(node: Node) -> Identity:
    """A machine that the file gives no address is known by what the file asks of it."""
    if isinstance(node.login, SshLogin):
        return by_route(node.id, node.name, node.site, node.login)
    keys = {key: value for key, value in node.settings.items() if key not in _NOT_TRAITS}
    traits = traits_of({**keys, "zone": node.zone}, node.settings.get("labels", ()))
    return Identity(node.id, node.name, stem(node.name), traits, node.site, node.testbed)


def by_route(node_id: str, name: str, site: str, login: SshLogin) -> Identity:
    traits = traits_of({"gateway": login.gateway})
    return Identity(node_id, name, machine_id("", login), traits, site, "ssh")


def by_id(node_id: str, name: str) -> Identity:
    return Identity(node_id, name, node_id, [])


def traits_of(keys: Mapping[str, object], labels: Collection[str] = ()) -> list[str]:
    values = {key: json.dumps(value, sort_keys=True, default=str) for key, value in keys.items()}
    return sorted([*labels, *(f"{key}={checksum(value)}" for key, value in values.items())])


def recognise(
    nodes: Sequence[Node],
    known: Sequence[Identity],
    describe: Callable[[Node], Identity] = as_declared,
    *,
    keep_names_free: bool = True,
) -> list[Node]:
    """Give each node its recorded id, name and site, and each new one an id and a name of its own.

    Of machines that nothing tells apart, the last in `known` go first. With `keep_names_free`, no
    new node takes the name of one that has left the file.
    """
    # Sites that name their machines themselves may each have taken the same name.
    if not known and len({node.name for node in nodes}) == len(nodes):
        return list(nodes)
    matches = _match([describe(node) for node in nodes], known)
    reserved = known if keep_names_free else list(matches.values())
    names = _names(nodes, matches, {identity.name for identity in reserved if identity.name})
    sites = _site_names(nodes, matches)
    ids = {identity.id for identity in reserved}
    recognised = []
    for index, (node, name) in enumerate(zip(nodes, names, strict=True)):
        site = sites.get(node.site, node.site)
        node_id = matches[index].id if index in matches else _new_id(node, name, site, ids)
        ids.add(node_id)
        zone = node.zone if site == node.site else zone_of(node.testbed, site, node.settings)
        recognised.append(replace(node, id=node_id, name=name, site=site, zone=zone))
    return with_host_key_aliases(recognised) if sites else recognised


def _match(described: Sequence[Identity], known: Sequence[Identity]) -> dict[int, Identity]:
    """Pair the closest first, so that an edited machine takes no unedited one's place."""
    families = defaultdict(list)
    for age, old in enumerate(known):
        families[old.family].append((age, old, set(old.traits)))
    pairs = []
    for index, new in enumerate(described):
        traits = set(new.traits)
        for age, old, old_traits in families.get(new.family, ()):
            lost, gained = len(old_traits - traits), 0 if old.partial else len(traits - old_traits)
            moved = old.site != new.site
            # Sites reuse private addresses, so behind another gateway lies another machine.
            elsewhere = old.testbed == "ssh" and lost and moved
            if old.testbed in (None, new.testbed) and not elsewhere:
                pairs.append((lost + gained, old.partial, moved, age, index))
    matches: dict[int, Identity] = {}
    taken = set()
    for *_, age, index in sorted(pairs):
        if index not in matches and known[age].id not in taken:
            matches[index] = known[age]
            taken.add(known[age].id)
    return matches


def _names(nodes: Sequence[Node], matches: Mapping[int, Identity], reserved: set[str]) -> list[str]:
    holders: dict[str, int] = {}
    for index, old in matches.items():
        node = nodes[index]
        relabelled = node.testbed == "ssh" and stem(old.name or "") != stem(node.name)
        if old.name and not relabelled:
            holders.setdefault(old.name, index)
    names = {index: name for name, index in holders.items()}
    taken = set(reserved)
    for index, node in enumerate(nodes):
        if index not in names and node.name not in taken:
            names[index] = node.name
            taken.add(node.name)
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
    for index, node in enumerate(nodes):
        if index not in names:
            numbered = (f"{stem(node.name)}-{number}" for number in numbers[stem(node.name)])
            names[index] = next(name for name in numbered if name not in taken)
    return [names[index] for index in range(len(nodes))]


def _site_names(nodes: Sequence[Node], matches: Mapping[int, Identity]) -> dict[str, str]:
    """The file numbers its unnamed sites by position. Return those whose name was another."""
    kinds = {node.site: node.testbed for node in nodes}
    names = {node.site: node.site for node in nodes if "name" in node.settings}
    votes = Counter((nodes[index].site, old.site) for index, old in matches.items() if old.site)
    for (now, then), _ in votes.most_common():
        if now not in names and then not in names.values():
            names[now] = then
    for site in [site for site in kinds if site not in names]:
        taken = {*names.values(), *kinds}
        numbered = (f"{kinds[site]}-{number}" for number in count(2))
        free = site not in names.values()
        names[site] = site if free else next(name for name in numbered if name not in taken)
    return {now: name for now, name in names.items() if now != name}


def _new_id(node: Node, name: str, site: str, taken: Collection[str]) -> str:
    if node.login is None:
        return name if node.id == node.name else node.id
    if site != node.site and isinstance(node.login, SshLogin):
        wanted = machine_id(site, node.login)
    else:
        wanted = node.id
    candidates = (wanted if number == 1 else f"{wanted}#{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)
