#!/usr/bin/env python3
"""The smallest node: it answers `init`, and sends each payload back."""

import json
import sys

for line in sys.stdin:
    request = json.loads(line)
    body = request["body"]
    reply = {"type": body["type"] + "_ok", "in_reply_to": body["msg_id"]}
    if body["type"] == "echo":
        reply["echo"] = body["echo"]
    print(json.dumps({"src": request["dest"], "dest": request["src"], "body": reply}), flush=True)
