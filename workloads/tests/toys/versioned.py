"""A store of one node in two versions, and a proxy for it. It listens on port 8000.

Usage: versioned.py store ADDRESS VERSION OLD_DATA EXIT, or versioned.py proxy ADDRESS STORE_ADDRESS.
Version 2 keeps its data in another file, and OLD_DATA says what it does with that of version 1: migrate, ignore or refuse.
EXIT says whether the store ends after 20 requests: never, once, abort, or always, which is also at every later start.
With abort-on-stop it aborts only when it is asked to shut down.
The store serves only once the file `schema` is there.
"""

import itertools
import json
import os
import signal
import socket
import socketserver
import sys
import threading
from pathlib import Path

LOCK = threading.Lock()
REQUESTS = itertools.count()
Request = dict[str, str]


def open_data(version: str, old_data: str) -> Path:
    own, other = Path(f"data-{version}"), Path("data-1" if version == "2" else "data-2")
    if other.exists() and old_data == "refuse":
        sys.exit(f"cannot read {other}")
    if other.exists() and old_data == "migrate":
        other.rename(own)
    own.touch()
    return own


def arrange_exit(how: str) -> None:
    if how == "always" and Path("exited").exists():
        sys.exit(75)
    if how not in ("never", "abort-on-stop") and not Path("exited").exists():
        Path("exited").touch()
        os.abort() if how == "abort" else os._exit(75)


def at_store(request: Request) -> str:
    with LOCK:
        if not Path("schema").exists():
            raise RuntimeError("there is no schema")
        if next(REQUESTS) > 20:
            arrange_exit(sys.argv[5])
        key = request["key"]
        if request["f"] != "get":
            values[key] = (values.get(key, "") if request["f"] == "append" else "") + request["value"]
            with data.open("a") as log:
                log.write(json.dumps({key: values[key]}) + "\n")
        return values.get(key, "")


def at_proxy(request: Request) -> str:
    with socket.create_connection((sys.argv[3], 8000), timeout=1) as store:
        store.sendall(json.dumps(request).encode() + b"\n")
        return str(json.loads(store.makefile().readline()))


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        for line in self.rfile:
            try:
                value = (at_store if sys.argv[1] == "store" else at_proxy)(json.loads(line))
            except (OSError, ValueError):
                return
            self.wfile.write(json.dumps(value).encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128


def shut_down(*_: object) -> None:
    if sys.argv[-1] == "abort-on-stop":
        os.abort()
    with LOCK:
        print("shut down cleanly", flush=True)
        os._exit(0)


values: dict[str, str] = {}
if sys.argv[1] == "store":
    if Path("exited").exists():
        arrange_exit(sys.argv[5])
    data = open_data(sys.argv[3], sys.argv[4])
    for saved in data.read_text().splitlines():
        values.update(json.loads(saved))
signal.signal(signal.SIGTERM, shut_down)
Server((sys.argv[2], 8000), Handler).serve_forever()
