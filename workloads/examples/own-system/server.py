"""A toy to test: one primary holds the data, and the other nodes forward to it."""

import http.client
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn

SETTINGS = json.loads(Path(sys.argv[1]).read_text())
IS_PRIMARY = SETTINGS["address"] == SETTINGS["primary"]
LOCK = threading.Lock()
JOURNAL = os.open("journal", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
# A power cut can leave half a line at the end.
WHOLE_LINES = [line for line in Path("journal").read_bytes().splitlines(keepends=True) if line.endswith(b"\n")]
os.ftruncate(JOURNAL, sum(map(len, WHOLE_LINES)))
os.fsync(JOURNAL)
# On the primary this is the data, and elsewhere a cache of what was last read.
VALUES: dict[str, str] = dict(json.loads(line) for line in WHOLE_LINES)


def apply(method: str, key: str, body: str) -> tuple[int, str]:
    with LOCK:
        if method != "GET":
            value = VALUES.get(key, "") + body if method == "POST" else body
            try:
                os.write(JOURNAL, (json.dumps([key, value]) + "\n").encode())
                os.fsync(JOURNAL)
            except OSError:
                os._exit(1)  # Only a restart can tell what the journal holds now.
            VALUES[key] = value
        return 200, VALUES.get(key, "")


def forward(method: str, key: str, body: str) -> tuple[int, str]:
    primary = http.client.HTTPConnection(SETTINGS["primary"], 8000, timeout=0.5)
    try:
        primary.request(method, key, body)
        response = primary.getresponse()
        status, value = response.status, response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        if method == "GET" and SETTINGS["local_reads"]:
            return 200, VALUES.get(key, "")
        return 504, str(error)
    if status == 200:
        VALUES[key] = value
    return status, value


class Handler(BaseHTTPRequestHandler):
    def answer(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return  # The sender died in mid-request.
        if self.command == "OPTIONS":
            status, value = 200, "primary" if IS_PRIMARY else "proxy"
        elif self.command != "GET" and Path("read-only").exists():
            status, value = 403, "read-only"
        else:
            status, value = (apply if IS_PRIMARY else forward)(self.command, self.path, body.decode())
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(value.encode())))
        self.end_headers()
        self.wfile.write(value.encode())

    do_GET = do_PUT = do_POST = do_OPTIONS = answer


class Server(ThreadingMixIn, TCPServer):
    allow_reuse_address = True
    request_queue_size = 128


Server((SETTINGS["address"], 8000), Handler).serve_forever()
