"""A client that reconnects, with a key-value store in files. Usage: driver.py FOLDER NODE MODE.

It notes each of its starts. Every fifth operation goes wrong after it has happened, as MODE says.
"""

import fcntl
import json
import sys
import time
from pathlib import Path

FOLDER, NODE, MODE = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
with (FOLDER / f"starts-{MODE}").open("a") as starts:
    print(NODE, file=starts)


def perform(request):
    if request["f"] in ("ready", "leader"):
        return {"type": "ok" if request["f"] == "ready" or NODE == "b" else "fail"}
    path = FOLDER / f"key-{request['key']}"
    with (FOLDER / "driver-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        value = path.read_text() if path.exists() else ""
        if request["f"] != "get":
            path.write_text((value if request["f"] == "append" else "") + request["value"])
    if request["id"] % 5 == 0 and MODE == "gives-up":
        return {"type": "info", "error": f"gave up after {request['timeout']}"}
    if request["id"] % 5 == 0 and MODE == "hangs":
        time.sleep(600)
    return {"type": "ok", "value": value}


for line in sys.stdin:
    request = json.loads(line)
    answer = json.dumps({"id": request["id"], **perform(request)})
    print(answer, flush=True)
    if request["id"] % 5 == 0 and MODE == "answers-twice":
        print(answer, flush=True)
