"""Registers over HTTP. Usage: http_server.py ADDRESS MODE. In the mode `stale`, reads are one write behind."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

ADDRESS, MODE = sys.argv[1:]
LOCK = threading.Lock()
histories = {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, body):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def history(self):
        return histories.setdefault(parse_qs(urlsplit(self.path).query)["key"][0], [None])

    def do_GET(self):
        with LOCK:
            history = self.history()
            version = max(0, len(history) - (2 if MODE == "stale" else 1))
        self.reply(200, {"value": history[version], "version": version})

    def do_PUT(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with LOCK:
            history = self.history()
            if self.headers.get("If-Match", str(len(history) - 1)) != str(len(history) - 1):
                return self.reply(412, "changed")
            history.append(order["value"])
        self.reply(200, "done")

    def log_message(self, *_):
        pass


ThreadingHTTPServer((ADDRESS, 8000), Handler).serve_forever()
