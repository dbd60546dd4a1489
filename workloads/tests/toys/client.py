"""The line client for server.py."""

import json
import socket
import sys

server = None
for line in sys.stdin:
    request = json.loads(line)
    answer = {"id": request["id"], "type": "fail"}
    try:
        server = server or socket.create_connection((sys.argv[1], 8000)).makefile("rw")
        answer["type"] = "fail" if request["f"] == "get" else "info"
        print(line, end="", file=server, flush=True)
        answer.update(value=json.loads(server.readline()), type="ok")
    except (OSError, ValueError):
        server = None
    print(json.dumps(answer), flush=True)
