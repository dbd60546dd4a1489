"""A replicated log with a choice of answers to a failed sync, some of them wrong.

Usage: durable.py ADDRESS ON_ERROR FOLDER ADDRESS_OF_EACH_NODE... The first node serves. It logs a write on every
node before it answers, and at its start it takes the newest version of each key that any node has.
"""

import json
import os
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

ADDRESS, ON_ERROR, FOLDER, FIRST, *OTHERS = sys.argv[1:]
LOCK = threading.Lock()
# Each key's version and value.
values = {}


def save(records):
    # A few records fill a page, so a short failure leaves one behind that is never written again.
    line = json.dumps(records).encode().ljust(2000) + b"\n"
    length = os.fstat(log).st_size
    os.write(log, line)
    try:
        if ON_ERROR != "never-sync":
            os.fsync(log)
    except OSError:
        if ON_ERROR == "exit":
            os._exit(1)
        if ON_ERROR in ("roll-back", "rewrite"):
            os.ftruncate(log, length)
        if ON_ERROR == "rewrite":
            time.sleep(0.02)
            return save(records)
        if not ON_ERROR.startswith("retry"):
            raise
        time.sleep(1.5 if ON_ERROR == "retry-later" else 0)
        os.fsync(log)


def ask(address, request):
    with socket.create_connection((address, 8000), timeout=5) as node:
        node.sendall(json.dumps(request).encode() + b"\n")
        return json.loads(node.makefile().readline())


def insist(address, request):
    while True:
        try:
            return ask(address, request)
        except (OSError, ValueError):
            time.sleep(0.05)


def replicate(records):
    save(records)
    if ADDRESS == FIRST:
        for other in OTHERS:
            insist(other, {"f": "copy", "records": records})
    values.update(records)


def answer(request):
    if ADDRESS != FIRST and request["f"] not in ("copy", "dump"):
        return ask(FIRST, request)
    with LOCK:
        if request["f"] == "dump":
            return dict(values)
        if request["f"] == "copy":
            return replicate(request["records"])
        version, value = values.get(request["key"], (0, ""))
        if request["f"] != "get":
            value = (value if request["f"] == "append" else "") + request["value"]
            replicate({request["key"]: [version + 1, value]})
        return value


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        try:
            for line in self.rfile:
                self.wfile.write(json.dumps(answer(json.loads(line))).encode() + b"\n")
        except (OSError, ValueError):
            pass  # Closing the connection tells the client that the outcome is unknown.


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128


path = Path(FOLDER, "log")
log = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
whole = [line for line in path.read_bytes().split(b"\0")[0].splitlines(keepends=True) if line.endswith(b"\n")]
for saved in whole:
    values.update(json.loads(saved))
os.ftruncate(log, sum(map(len, whole)))
os.fsync(log)
if ADDRESS == FIRST and OTHERS:
    for peer in OTHERS:
        for key, record in insist(peer, {"f": "dump"}).items():
            values[key] = max(record, values.get(key, record))
    replicate(dict(values))
Server((ADDRESS, 8000), Handler).serve_forever()
