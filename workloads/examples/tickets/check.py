"""Reads the history, and reports each ticket that was handed out twice."""

import json
import sys

first_holder: dict[int, int] = {}
anomalies = []
for line in sys.stdin:
    event = json.loads(line)
    if event["type"] != "ok":
        continue
    ticket = event["value"]
    first = first_holder.setdefault(ticket, event["index"])
    if first != event["index"]:
        explanation = f"Ticket {ticket} was handed out twice."
        anomalies.append({"kind": "duplicate-ticket", "explanation": explanation, "ops": [first, event["index"]]})

print(json.dumps({"verdict": "invalid" if anomalies else "valid", "anomalies": anomalies}))
