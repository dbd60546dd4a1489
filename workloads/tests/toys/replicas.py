"""Sets on three nodes, in memory. The leader sends its whole state to the others, and each serves reads.

Usage: replicas.py ACKNOWLEDGES ELECTION CATCH_UP LAG ADDRESS ADDRESSES. A leader that acknowledges at once loses what
it took while it was cut off, but only if that lasts longer than an election and the new leader's catching up.
"""

import json
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

ACKNOWLEDGES, ELECTION, CATCH_UP, LAG, ADDRESS, ADDRESSES = sys.argv[1:]
NODES = ADDRESSES.split(",")
PEERS = [node for node in NODES if node != ADDRESS]
LOCK = threading.RLock()
term, leader, heard = 0, NODES[0], time.monotonic()
version = [0, 0]
# Each key and element, with the time at which this node got it.
elements = {}


def ask(node, request):
    try:
        with socket.create_connection((node, 8000), timeout=0.3) as peer:
            peer.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(peer.makefile().readline())
    except (OSError, ValueError):
        return None


def follow(new_term, new_leader):
    global term, leader, heard
    term, leader, heard = new_term, new_leader, time.monotonic()
    Path("leads").touch() if leader == ADDRESS else Path("leads").unlink(missing_ok=True)


def push(peer):
    with LOCK:
        state = {"f": "push", "term": term, "leader": leader, "elements": list(elements)}
    return state["leader"] == ADDRESS and ask(peer, state)


def take_push(request):
    global elements, version
    if request["term"] < term:
        return False
    follow(request["term"], request["leader"])
    if [term, len(request["elements"])] >= version:
        version = [term, len(request["elements"])]
        elements = {tuple(pair): elements.get(tuple(pair), heard) for pair in request["elements"]}
    return True


def add(request):
    with LOCK:
        leads = leader == ADDRESS
        if leads:
            elements[request["key"], request["value"]] = time.monotonic()
    if not leads:
        return leader and "forwarded" not in request and ask(leader, {**request, "forwarded": True})
    return ACKNOWLEDGES == "at-once" or any(map(push, PEERS))


def answer(request):
    if request["f"] == "add":
        return add(request) or None
    with LOCK:
        if request["f"] == "push":
            return take_push(request)
        if request["f"] == "read":
            due = time.monotonic() - float(LAG)
            return [value for (key, value), since in elements.items() if key == request["key"] and since <= due]
        if request["f"] == "fetch":
            return list(elements)
        if request["term"] <= term:
            return None
        follow(request["term"], None)
        return list(elements)


def catch_up():
    """The winner of an election calls itself the leader, and tries to reach every node before it takes writes."""
    Path("leads").touch()
    deadline = time.monotonic() + float(CATCH_UP)
    while time.monotonic() < deadline:
        copies = [ask(peer, {"f": "fetch"}) for peer in PEERS]
        if None not in copies:
            return [pair for copy in copies for pair in copy]
    return []


def stand_for_election():
    with LOCK:
        follow(term + 1, None)
        candidacy = term
    votes = (ask(peer, {"f": "vote", "term": candidacy}) for peer in PEERS)
    theirs = next((vote for vote in votes if vote is not None), None)
    if theirs is not None:
        theirs += catch_up()
    with LOCK:
        if theirs is not None and term == candidacy:
            elements.update({tuple(pair): heard for pair in theirs if tuple(pair) not in elements})
            follow(term, ADDRESS)


def keep_pushing(peer):
    while True:
        push(peer)
        time.sleep(0.1)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            value = answer(json.loads(line))
            if value is None:
                return
            self.wfile.write(json.dumps(value).encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 128


follow(term, leader)
threading.Thread(target=Server((ADDRESS, 8000), Handler).serve_forever).start()
for node in PEERS:
    threading.Thread(target=keep_pushing, args=[node]).start()
while True:
    time.sleep(0.05)
    if leader != ADDRESS and time.monotonic() - heard > float(ELECTION) + 0.5 * NODES.index(ADDRESS):
        stand_for_election()
