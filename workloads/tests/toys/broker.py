"""Logs on one node, with a consumer for each connection. It replays a file when it starts.

Usage: broker.py ADDRESS BUG. With "forgets" it loses its last sends in a crash, with "skips" a consumer moves one
message too far, and with "dirty" a transaction polls its own sends.
"""

import json
import socketserver
import sys
import threading
from collections import defaultdict
from pathlib import Path

ADDRESS, BUG = sys.argv[1:]
LOCK = threading.Lock()
logs = defaultdict(list)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.places = {}
        for line in self.rfile:
            request = json.loads(line)
            with LOCK:
                answer = json.dumps(self.perform(request["f"], request["value"]))
            self.wfile.write(answer.encode() + b"\n")

    def perform(self, f, value):
        if f == "assign":
            self.places = {key: self.places.get(key, 0) for key in value}
            return None
        polls_first = sorted(value, key=lambda step: step[0], reverse=BUG == "dirty")
        for step in polls_first:
            if step[0] == "poll":
                step.append({key: self.poll(key) for key in self.places})
            else:
                print(json.dumps(step[1:]), file=file, flush=True)
                logs[step[1]].append(step[2])
                step[2] = [len(logs[step[1]]) - 1, step[2]]
        return value

    def poll(self, key):
        messages = list(enumerate(logs[key]))[self.places[key] :][:20]
        self.places[key] += len(messages) + (BUG == "skips" and len(messages) > 0)
        return messages


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True


with open("log", "a") as file:
    lines = Path("log").read_text().splitlines()
    for key, value in map(json.loads, lines[:-5] if BUG == "forgets" else lines):
        logs[key].append(value)
    Server((ADDRESS, 8000), Handler).serve_forever()
