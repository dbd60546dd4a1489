"""Says what the clients do: every request takes a ticket, and so does the last one."""

import json
import sys

for line in sys.stdin:
    question = json.loads(line)
    take = {"f": "take"}
    print(json.dumps([take] if question["phase"] == "final" else take), flush=True)
