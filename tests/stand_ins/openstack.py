"""One Chameleon site on loopback, for the real clients: Keystone, Nova, Blazar, Neutron and Zun."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.stand_ins.neutron import PROJECT, Neutron, RefusedError, page
from tests.stand_ins.zun import Zun

SECRET = "s3cret=$with'signs"
_TASK = "OS-EXT-STS:task_state"
_SERVICES = {
    "network": "neutron",
    "compute": "nova/v2.1",
    "container": "zun/v1",
    "reservation": "blazar/v1",
}


class OpenStack:
    def __init__(self, router, addresses, region="CHI@Test"):
        self.region = region
        self.neutron = Neutron(router, addresses)
        self.zun = Zun(self.neutron)
        self.servers, self.leases = [], []
        self.services = set(_SERVICES)
        self.calls = []  # "METHOD /path?query"
        self.expired = set()  # users
        self._faults = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.cloud = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def write_rc_file(self, path, user="alice"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "#!/usr/bin/env bash\n"
            "export OS_AUTH_TYPE=v3applicationcredential\n"
            f"export OS_AUTH_URL={self.url}/keystone/v3\n"
            f'export OS_REGION_NAME="{self.region}"\n'
            "export OS_INTERFACE=public\n"
            "export OS_PROJECT_NAME=not-allowed-with-these-credentials\n"
            f"export OS_APPLICATION_CREDENTIAL_ID={user}\n"
            f'export OS_APPLICATION_CREDENTIAL_SECRET="{SECRET}"\n'
        )
        return path

    def add_server(self, name, address, machine=None, groups=None):
        """Return its port. Without `groups` nothing is filtered."""
        self.servers.append({"id": str(uuid.uuid4()), "name": name, "status": "ACTIVE"})
        return self.neutron.add_port(self.servers[-1]["id"], address, machine or name, groups)

    def reserve_address(self, lease):
        """Blazar makes the address in the project as the lease starts, and tags it."""
        reservation = {"id": str(uuid.uuid4()), "resource_type": "virtual:floatingip"}
        self.leases.append({"name": lease, "status": "ACTIVE", "reservations": [reservation]})
        floating = self.neutron.allocate()
        floating["tags"] = ["blazar", f"reservation:{reservation['id']}"]
        return floating

    def fail(self, call, status, kind="Error", *, times=1, after_effect=False):
        """Refuse the next calls that match the pattern `call`."""
        self._faults += [(call, RefusedError(status, kind), after_effect)] * times

    def changes(self):
        return [call for call in self.calls if re.match("(POST|PUT|DELETE) /neutron", call)]

    def answer(self, method, target, headers, body):
        call = f"{method} {target}"
        self.calls.append(call)
        fault = next((fault for fault in self._faults if re.search(fault[0], call)), None)
        if fault:
            self._faults.remove(fault)
            if fault[2]:
                self._dispatch(method, target, headers, body)
            raise fault[1]
        return self._dispatch(method, target, headers, body)

    def _dispatch(self, method, target, headers, body):
        if len(target) > 8190:
            raise RefusedError(414, "RequestURITooLong")
        url = urlsplit(target)
        service, _version, *path = url.path.strip("/").split("/")
        query = parse_qs(url.query)
        if service == "keystone":
            return self._sign_in(body["auth"])
        if headers["X-Auth-Token"].removeprefix("token-") in self.expired:
            raise RefusedError(401, "Unauthorized")
        if service == "nova" and path[1] != "detail":
            return self._server(path[1], body)
        if service == "nova":
            named = [s for s in self.servers if re.search(query["name"][0], s["name"])]
            return {"servers": page(named, query)[0]}
        if (service, path) == ("blazar", ["leases"]):
            return {"leases": self.leases}
        if service == "zun":
            return self.zun.answer(path, query, body)
        return self.neutron.answer(method, path, query, headers, body)

    def _server(self, server_id, action):
        """A server is seen once on its way, and Nova takes no action until it has arrived."""
        [server] = [server for server in self.servers if server["id"] == server_id]
        if action:
            [name] = action
            before, task = {
                "os-start": ("SHUTOFF", "powering-on"),
                "os-stop": ("ACTIVE", "powering-off"),
            }[name]
            if server["status"] != before or server.get(_TASK):
                raise RefusedError(409, "conflictingRequest")
            server[_TASK] = task
            return None
        shown = dict(server)
        if task := server.pop(_TASK, None):
            server["status"] = server.get("fate") or (
                "ACTIVE" if task == "powering-on" else "SHUTOFF"
            )
        return {"server": shown}

    def _sign_in(self, auth):
        credential = auth["identity"]["application_credential"]
        if "scope" in auth or credential["secret"] != SECRET or credential["id"] in self.expired:
            raise RefusedError(401, "Unauthorized")
        endpoint = {"interface": "public", "region": self.region, "region_id": self.region}
        catalog = [
            {"type": kind, "endpoints": [{**endpoint, "url": f"{self.url}/{_SERVICES[kind]}"}]}
            for kind in self.services
        ]
        token = {
            "methods": ["application_credential"],
            "expires_at": "2999-01-01T00:00:00Z",
            "user": {"id": credential["id"]},
            "project": {"id": PROJECT},
            "catalog": catalog,
        }
        return {"token": token}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            body = json.loads(sent) if sent else None
            status, reply = (
                200,
                self.server.cloud.answer(self.command, self.path, self.headers, body),
            )
        except RefusedError as refused:
            status, reply = refused.status, refused.body(self.path.split("/")[1])
        text = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status if text else 204)
        if reply and "token" in reply:
            self.send_header("X-Subject-Token", f"token-{reply['token']['user']['id']}")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = do_PUT = do_DELETE = _serve  # noqa: N815

    def log_message(self, *_):
        pass
