"""Linearizable registers in a folder that all clients share, with a mistake to choose."""

import fcntl
import json
import sys
import time
from pathlib import Path

FOLDER, NODE, MODE = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
if MODE == "slow":
    time.sleep(4)


def perform(request):
    path = FOLDER / request["key"]
    value = json.loads(path.read_text()) if path.exists() else None
    if request["f"] == "read":
        if MODE == "diverged" and NODE == "c":
            return {"type": "ok", "value": None}
        return {"type": "ok", "value": str(value) if MODE == "quoted" and value else value}
    if request["f"] == "cas" and MODE == "no-cas":
        sys.exit("there is no cas")
    if request["f"] == "cas" and value != request["value"][0]:
        return {"type": "ok", "value": False} if MODE == "cas-false" else {"type": "fail"}
    path.write_text(json.dumps(request["value"][1] if request["f"] == "cas" else request["value"]))
    return {"type": "ok"}


with (FOLDER / "lock").open("w") as lock:
    for line in sys.stdin:
        request = json.loads(line)
        if MODE == "dies-now-and-then" and request["id"] % 25 == 0:
            sys.exit("an answer that it could not parse")
        fcntl.flock(lock, fcntl.LOCK_EX)
        answer = {"type": "fail"} if MODE == "leader-only" and NODE != "a" else perform(request)
        fcntl.flock(lock, fcntl.LOCK_UN)
        if MODE == "redirected":
            answer["node"] = "b"
        print(json.dumps({"id": request["id"], **answer}), flush=True)
