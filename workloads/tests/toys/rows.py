"""Rows on one node, which runs one transaction at a time and finds rows by value through an index.

Usage: rows.py ADDRESS LAG. The index learns of each write LAG transactions late.
"""

import json
import socketserver
import sys
import threading
from collections import deque

ADDRESS, LAG = sys.argv[1], int(sys.argv[2])
LOCK = threading.Lock()
rows = {}
past = deque([{}], maxlen=LAG + 1)


def transact(steps):
    index = dict(past[0])
    for step in steps:
        match step:
            case ["r", key, _]:
                step[2] = rows.get(key)
            case ["rp", ["between", least, most], _]:
                listed = (key for key, value in index.items() if least <= value <= most)
                step[2] = {key: rows[key] for key in listed if key in rows and least <= rows[key] <= most}
            case ["insert" | "w", key, value]:
                rows[key] = index[key] = value
            case ["delete", key, _]:
                del rows[key]
    past.append(dict(rows))
    return steps


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            with LOCK:
                answer = json.dumps(transact(json.loads(line)["value"]))
            self.wfile.write(answer.encode() + b"\n")


socketserver.ThreadingTCPServer((ADDRESS, 8000), Handler).serve_forever()
