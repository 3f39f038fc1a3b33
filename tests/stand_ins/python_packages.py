"""Small Python packages, and an index that serves them."""

import base64
import contextlib
import http.server
import io
import tarfile
import threading
import zipfile

from kiso_htcondor.on_node.files import digest_of

# A build backend that needs nothing from an index.
BACKEND = """
import pathlib, tomllib, zipfile

def build_wheel(folder, *_, **__):
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    stem, tag = f"{project['name']}-{project['version']}", "TAG"
    needs = "".join(f"Requires-Dist: {each}\\n" for each in project.get("dependencies", ()))
    scripts = "".join(f"{name} = {to}\\n" for name, to in project.get("scripts", {}).items())
    pathlib.Path("build").mkdir(exist_ok=True)
    with zipfile.ZipFile(f"{folder}/{stem}-{tag}.whl", "w") as wheel:
        for path in pathlib.Path("src").rglob("*.py"):
            wheel.writestr(str(path.relative_to("src")), path.read_text())
        about = "Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n".format(**project)
        wheel.writestr(f"{stem}.dist-info/METADATA", about + needs)
        wheel.writestr(f"{stem}.dist-info/WHEEL", f"Wheel-Version: 1.0\\nTag: {tag}\\n")
        wheel.writestr(f"{stem}.dist-info/entry_points.txt", f"[console_scripts]\\n{scripts}")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return f"{stem}-{tag}.whl"
"""


def module(name, version):
    main = f"def main():\n    print({name!r}, version, *sys.argv[1:])\n"
    return f"import sys\nversion = {version!r}\n{main}"


def wheel(folder, name, version="1.0", *, needs=(), tag="py3-none-any", python="", files=None):
    """Its module has `version`, and its console script prints that with its arguments."""
    stem = f"{name}-{version}"
    about = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in needs)]
    about += [f"Requires-Python: {python}"] if python else []
    members = {
        f"{name}/__init__.py": module(name, version),
        f"{stem}.dist-info/METADATA": "\n".join(["Metadata-Version: 2.1", *about, ""]),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{stem}.dist-info/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{stem}.dist-info/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{stem}-{tag}.whl", "w") as archive:
        for member, content in (members | (files or {})).items():
            archive.writestr(zipfile.ZipInfo(member), content)
    return path


def source_tree(name, version="1.0", *, needs=(), tag="py3-none-any"):
    return {
        "pyproject.toml": (
            f'[project]\nname = "{name}"\nversion = "{version}"\ndependencies = {list(needs)}\n'
            f'scripts = {{{name} = "{name}:main"}}\n'
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        ),
        "backend.py": BACKEND.replace("TAG", tag),
        f"src/{name}/__init__.py": module(name, version),
    }


def sdist(folder, name, version="1.0", **options):
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / f"{name}-{version}.tar.gz", "w:gz") as tar:
        for path, text in source_tree(name, version, **options).items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))


@contextlib.contextmanager
def index(folder, address="127.0.0.1", login=None):
    """Yield a server with its `url`, whose `asked` lists who fetched which file."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def send_head(self):
            wanted = login and f"Basic {base64.b64encode(login.encode()).decode()}"
            if wanted and self.headers["Authorization"] != wanted:
                return self.send_error(401)
            if not self.path.startswith("/simple/"):
                server.asked += [(self.client_address[0], self.path[1:])] * (self.command == "GET")
                return super().send_head()
            page = "".join(
                f'<a href="/{f.name}#sha256={digest_of(f)}">{f.name}</a>'
                for f in folder.glob(self.path.split("/")[2].replace("-", "_") + "-*")
            )
            self.send_response(200 if page else 404)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            return io.BytesIO(page.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer((address, 0), Handler) as server:
        server.asked, server.url = [], f"http://{address}:{server.server_port}/simple/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
