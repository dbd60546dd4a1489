"""A store with a choice of ways to keep its data and its lease, some of them wrong.

Usage: server.py ADDRESS STORAGE LEASE FIRST_ADDRESS. The first node holds the data. The others answer
reads from a cache, under a lease which a write waits out.
"""

import json
import mmap
import os
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

ADDRESS, STORAGE, LEASE, FIRST = sys.argv[1:]
LEASE_SECONDS = 0.02
MAPPED_BYTES = 1 << 20
LOCK = threading.Lock()
now = time.time if LEASE == "wall-clock" else time.monotonic
values = {}
cache = {}
leased_until = {}


def lines_in(data):
    return [line for line in data.split(b"\0")[0].splitlines(keepends=True) if line.endswith(b"\n")]


def save_by_rename(_line):
    with open("draft", "wb") as draft:
        draft.write(json.dumps(values).encode() + b"\n")
        draft.flush()
        os.fsync(draft.fileno())
    os.rename("draft", "data")
    if STORAGE == "rename-and-sync":
        os.fsync(folder)


def save_in_mapping(line):
    mapping.write(line)
    if STORAGE == "msync":
        mapping.flush()


def save_in_log(line):
    os.write(log, line)
    if STORAGE == "fsync":
        os.fsync(log)


def ask_first(request):
    with socket.create_connection((FIRST, 8000), timeout=1) as first:
        first.sendall(json.dumps(request).encode() + b"\n")
        return json.loads(first.makefile().readline())


def at_first(request):
    key = request["key"]
    with LOCK:
        if request["f"] != "get":
            time.sleep(max(0, leased_until.pop(key, 0) - time.monotonic()))
            values[key] = (values.get(key, "") if request["f"] == "append" else "") + request["value"]
            save(json.dumps({key: values[key]}).encode() + b"\n")
        elif request.get("leases"):
            leased_until[key] = time.monotonic() + LEASE_SECONDS
        return values.get(key, "")


def at_other(request):
    if request["f"] != "get":
        return ask_first(request)
    value, expiry = cache.get(request["key"], ("", 0))
    if now() >= expiry:
        expiry = now() + LEASE_SECONDS / (20 if LEASE == "monotonic-with-margin" else 1)
        value = ask_first({**request, "leases": True})
        cache[request["key"]] = value, expiry
    return value


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            value = (at_first if ADDRESS == FIRST else at_other)(json.loads(line))
            self.wfile.write(json.dumps(value).encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128


folder = os.open(".", os.O_RDONLY)
log = os.open("data", os.O_RDWR | os.O_CREAT | os.O_APPEND | (os.O_DSYNC if STORAGE == "dsync" else 0))
whole = lines_in(Path("data").read_bytes())
for saved in whole:
    values.update(json.loads(saved))
os.ftruncate(log, sum(map(len, whole)))
save = save_by_rename if STORAGE.startswith("rename") else save_in_log
if STORAGE in ("mmap", "msync"):
    os.ftruncate(log, MAPPED_BYTES)
    mapping = mmap.mmap(log, MAPPED_BYTES)
    mapping.seek(sum(map(len, whole)))
    save = save_in_mapping
os.fsync(log)
os.fsync(folder)
Server((ADDRESS, 8000), Handler).serve_forever()
