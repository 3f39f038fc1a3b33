"""Serve a folder, and print the port. While FILE.fail holds a count, FILE arrives cut short."""

import ssl
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        del self.headers["If-Modified-Since"]  # tests republish within one second
        super().do_GET()

    def copyfile(self, source, outputfile):
        counter = Path(f"{self.translate_path(self.path)}.fail")
        if counter.exists() and (failures := int(counter.read_text())):
            counter.write_text(str(failures - 1))
            outputfile.write(source.read(10))
            self.close_connection = True
        else:
            super().copyfile(source, outputfile)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    folder, address, port, *certificate_and_key = sys.argv[1:]
    server = ThreadingHTTPServer((address, int(port)), partial(Handler, directory=folder))
    if certificate_and_key:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate_and_key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
