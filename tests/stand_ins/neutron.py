"""Floating addresses, ports and security groups. Every change goes on to the router."""

import threading
import uuid
from urllib.parse import urlencode

PROJECT = "project"
PAGE = 2


class RefusedError(Exception):
    def __init__(self, status, kind):
        self.status, self.kind = status, kind

    def body(self, service):
        if service == "neutron":
            return {"NeutronError": {"type": self.kind, "message": self.kind, "detail": ""}}
        if service == "zun":
            return {"errors": [{"title": self.kind, "detail": self.kind}]}
        return {"error": {"code": self.status, "title": self.kind, "message": self.kind}}


def page(items, query):
    """Return one page, and whether more follow."""
    start = [item["id"] for item in items].index(query["marker"][0]) + 1 if "marker" in query else 0
    return items[start : start + PAGE], len(items) > start + PAGE


class Neutron:
    def __init__(self, router, addresses):
        self.router = router
        self.free = list(addresses)
        self.quota = 10
        self.reads_until_routed = 0
        self.routed_status = "ACTIVE"
        self.floatingips, self.ports, self.security_groups = [], [], []
        self.networks = [
            {"id": name + "-id", "name": name, "router:external": name != "sharednet1"}
            for name in ("sharednet1", "fabnetv4", "storage", "public")
        ]
        self._machines, self._exposed, self._translated = {}, {}, set()
        self._lock = threading.RLock()

    def add_port(self, device, address, machine, groups=None, exposed=None):
        port = _new(
            self.ports,
            device_id=device,
            fixed_ips=[{"ip_address": address}],
            port_security_enabled=groups is not None,
            security_groups=[group["id"] for group in groups or []],
        )
        self._machines[port["id"]], self._exposed[port["id"]] = machine, exposed
        return port

    def delete_port(self, port):
        """As when a lease ends: the machine goes, and its address stays allocated."""
        self.ports.remove(port)
        for floating in self.floatingips:
            if floating["port_id"] == port["id"]:
                self.bind(floating, None)

    def add_group(self, name, *rules):
        """Each rule is a range of TCP ports and further fields."""
        group = _new(self.security_groups, name=name, security_group_rules=[])
        base = {"direction": "ingress", "ethertype": "IPv4", "protocol": "tcp"}
        for low, high, more in rules:
            _new(
                group["security_group_rules"],
                **base | more,
                port_range_min=low,
                port_range_max=high,
            )
        return group

    def allocate(self, port_id=None, description=""):
        if len(self.floatingips) >= self.quota:
            raise RefusedError(409, "OverQuota")
        if not self.free:
            raise RefusedError(409, "IpAddressGenerationFailure")
        floating = _new(
            self.floatingips,
            floating_ip_address=self.free.pop(0),
            description=description,
            revision_number=0,
            tags=[],
        )
        self.bind(floating, port_id)
        return floating

    def bind(self, floating, port_id):
        floating.update(port_id=port_id, status="DOWN", reads=0)
        floating["revision_number"] += 1
        self._apply()

    def answer(self, method, path, query, headers, body):
        name = path[0].replace("-", "_")
        fields = body and body[name[:-1]]
        with self._lock:
            if len(path) == 1:
                reply = self._list(name, query) if method == "GET" else self._create(name, fields)
            else:
                item = self._get(name, path[1])
                if method == "DELETE":
                    self._delete(name, item)
                elif method == "PUT":
                    self._update(item, fields, headers)
                elif name == "floatingips":
                    item["reads"] += 1
                reply = None if method == "DELETE" else {name[:-1]: item}
            self._apply()
            return reply

    def _get(self, name, wanted):
        for item in getattr(self, name):
            if item["id"] == wanted:
                return item
        raise RefusedError(404, "NotFound")

    def _list(self, name, query):
        items = getattr(self, name)
        for key, wanted in query.items():
            # Neutron ignores filters that it does not know, and `security_groups` is a late one.
            if key not in ("marker", "security_groups"):
                items = [item for item in items if str(item[key]) in wanted]
        shown, more = page(items, query)
        following = more and urlencode(query | {"marker": shown[-1]["id"]}, doseq=True)
        links = [{"rel": "next", "href": f"?{following}"}] if more else []
        return {name: shown, f"{name}_links": links}

    def _create(self, name, fields):
        if name == "floatingips":
            if fields["floating_network_id"] != "public-id":
                raise RefusedError(404, "ExternalGatewayForFloatingIPNotFound")
            return {"floatingip": self.allocate(fields.get("port_id"), fields.get("description"))}
        if name == "security_groups":
            return {"security_group": self.add_group(fields["name"])}
        rules = self._get("security_groups", fields["security_group_id"])["security_group_rules"]
        if any(fields.items() <= rule.items() for rule in rules):
            raise RefusedError(409, "SecurityGroupRuleExists")
        return {"security_group_rule": _new(rules, **fields)}

    def _update(self, item, fields, headers):
        revision = f"revision_number={item.get('revision_number')}"
        if headers.get("If-Match", revision) != revision:
            raise RefusedError(412, "RevisionNumberConstraintFailed")
        item.update(fields)
        if "port_id" in fields:
            self.bind(item, fields["port_id"])

    def _delete(self, name, item):
        if any(item["id"] in port["security_groups"] for port in self.ports):
            raise RefusedError(409, "SecurityGroupInUse")
        getattr(self, name).remove(item)
        if name == "floatingips":
            self.free.append(item["floating_ip_address"])

    def _apply(self):
        wanted = {}
        for floating in self.floatingips:
            if floating["port_id"] and floating["reads"] >= self.reads_until_routed:
                floating["status"] = self.routed_status
                port = self._get("ports", floating["port_id"])
                translation = self._machines[port["id"]], self._open_ports(port)
                wanted[floating["floating_ip_address"]] = translation
        for address in self._translated - wanted.keys():
            self.router.stop_translating(address)
        for address, translation in wanted.items():
            if self.router.floating.get(address) != translation:
                self.router.translate(address, *translation)
        self._translated = set(wanted)

    def _open_ports(self, port):
        if not port["port_security_enabled"]:
            return self._exposed[port["id"]]
        ports = set()
        for group in port["security_groups"]:
            for rule in self._get("security_groups", group)["security_group_rules"]:
                from_anywhere = not rule.get("remote_group_id") and not rule.get("remote_ip_prefix")
                kind = rule["direction"], rule["ethertype"], rule["protocol"]
                if from_anywhere and kind == ("ingress", "IPv4", "tcp"):
                    ports.update(range(rule["port_range_min"], rule["port_range_max"] + 1))
        return None if len(ports) == 65535 else sorted(ports)


def _new(collection, **fields):
    collection.append({"id": str(uuid.uuid4()), "project_id": PROJECT, **fields})
    return collection[-1]
