"""Locks with leases and fencing tokens on one node, and their client.

Usage: locks.py serve ADDRESS BUG, or locks.py client ADDRESS. The client renews its leases from a thread, so it loses
one only if its whole process stands still.
"""

import json
import socket
import socketserver
import sys
import threading
import time

ROLE, ADDRESS, *BUGS = sys.argv[1:]
GUARD = threading.Lock()
tokens, expiries, leases = {}, {}, {}


def apply(f, key, value):
    """Gives the result, or None for a refusal."""
    if f == "acquire":
        if expiries.get(key, 0) > time.monotonic():
            return None
        tokens[key] = tokens.get(key, 0) + 1
        leases[key] = 1e9 if "never-expires" in BUGS else value["lease"]
    elif value["token"] != tokens[key]:
        return True if f == "write" and "no-fence" in BUGS else None
    if f == "release":
        expiries[key] = 0
    elif f == "acquire" or (f == "renew" and expiries[key]):
        expiries[key] = time.monotonic() + leases[key]
    return tokens[key]


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            with GUARD:
                result = apply(*json.loads(line))
            self.wfile.write(json.dumps(result).encode() + b"\n")


def ask(*call):
    with GUARD:
        print(json.dumps(call), file=server, flush=True)
        return json.loads(server.readline())


def renew():
    while True:
        time.sleep(0.05)
        for key, token in list(tokens.items()):
            ask("renew", key, {"token": token})


if ROLE == "serve":
    socketserver.ThreadingTCPServer((ADDRESS, 8000), Handler).serve_forever()
server = socket.create_connection((ADDRESS, 8000)).makefile("rw")
threading.Thread(target=renew, daemon=True).start()
for line in sys.stdin:
    request = json.loads(line)
    result = ask(request["f"], request["key"], request["value"])
    if request["f"] == "acquire" and result:
        tokens[request["key"]] = result
    print(json.dumps({"id": request["id"], "type": "ok" if result else "fail", "value": result}), flush=True)
