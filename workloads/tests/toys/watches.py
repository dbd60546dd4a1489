"""A store with revisions and watches, and a choice of mistakes. A connection has one watch.

Usage: watches.py ADDRESS BUG
"""

import json
import socketserver
import sys
import threading

ADDRESS, BUG = sys.argv[1:]
LOCK = threading.Lock()
# Revision n is at n - 1.
log = []


class Handler(socketserver.StreamRequestHandler):
    position = 0
    polls = 0

    def poll(self, request):
        if request["f"] == "watch":
            self.position, self.polls = request["value"], 0
        self.polls += 1
        if BUG == "falls-silent" and self.polls > 1:
            return []
        due = enumerate(log[self.position :], self.position + 1)
        events = [[at, key, value] for at, new in due for key, value in new.items() if key.startswith(request["key"])]
        self.position = len(log)
        if BUG == "splits" and events:
            return [{"events": [event]} for event in events]
        return [{"events": events}, {"progress": self.position}]

    def perform(self, request):
        if request["f"] in ("watch", "next"):
            return self.poll(request)
        log.append({request["key"]: request["value"]} if request["f"] == "update" else request["value"])
        return len(log)

    def handle(self):
        for line in self.rfile:
            with LOCK:
                value = self.perform(json.loads(line))
            self.wfile.write(json.dumps(value).encode() + b"\n")


socketserver.ThreadingTCPServer((ADDRESS, 8000), Handler).serve_forever()
