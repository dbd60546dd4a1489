"""A set, a counter, a queue, a source of ids and a bank on one node, which replays a log when it starts.

Usage: containers.py ADDRESS FORGETS. It forgets the last FORGETS requests that changed anything.
"""

import json
import socketserver
import sys
import threading
from pathlib import Path

ADDRESS, FORGETS = sys.argv[1], int(sys.argv[2])
LOCK = threading.Lock()
added, queue, ids = [], [], []
balances = dict.fromkeys("0123", 10_000)


def apply(f, key, value):
    match f:
        case "add":
            added.append(value)
        case "enqueue":
            queue.append(value)
        case "dequeue":
            # Some elements are always left for the drain.
            return queue.pop(0) if len(queue) > 20 else None
        case "drain":
            return [queue.pop() for _ in range(len(queue))]
        case "generate":
            ids.append(len(ids))
            return ids[-1]
        case "transfer":
            balances[str(value["from"])] -= value["amount"]
            balances[str(value["to"])] += value["amount"]
        case "read":
            return {"counter": sum(added), "bank": balances}.get(key, added)
    return value


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            request = json.loads(line)
            call = [request["f"], request["key"], request.get("value")]
            with LOCK:
                answer = json.dumps(apply(*call))
                if request["f"] != "read" and answer != "null":
                    print(json.dumps(call), file=log, flush=True)
            self.wfile.write(answer.encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True


log = open("log", "a")  # noqa: SIM115 - It stays open for as long as the server runs.
lines = Path("log").read_text().splitlines()
for kept in lines[: max(0, len(lines) - FORGETS)]:
    apply(*json.loads(kept))
Server((ADDRESS, 8000), Handler).serve_forever()
