#!/usr/bin/env python3
"""Measures the router behind `shardquake maelstrom test`, as the nodes see it.

Usage: router.py SHARDQUAKE. The command runs this same file as its nodes.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SECONDS = 10
IN_FLIGHT = 2000


def line(src: str, dest: str, body: dict[str, Any]) -> bytes:
    return json.dumps({"src": src, "dest": dest, "body": body}).encode() + b"\n"


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def greet() -> tuple[str, list[str]]:
    request = json.loads(sys.stdin.buffer.readline())
    body = request["body"]
    write(line(body["node_id"], request["src"], {"type": "init_ok", "in_reply_to": body["msg_id"]}))
    return body["node_id"], [name for name in body["node_ids"] if name != body["node_id"]]


def flood() -> None:
    """Sends one message for each that comes, without reading it, and logs how many came."""
    name, peers = greet()
    message = line(name, peers[0], {"type": "gossip", "msg_id": 123456, "elements": [1, 2, 3, 4]})
    write(message * IN_FLIGHT)
    count = 0
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        arrived = os.read(0, 1 << 16).count(b"\n")
        count += arrived
        write(message * arrived)
    print(count, file=sys.stderr, flush=True)
    sys.stdin.buffer.read()


def stopwatch() -> None:
    """Tells every other node the time at each request, and logs how long that took to come."""
    name, peers = greet()
    for text in sys.stdin.buffer:
        message = json.loads(text)
        body = message["body"]
        if body["type"] == "echo":
            write(b"".join(line(name, peer, {"type": "time", "sent": time.monotonic()}) for peer in peers))
            write(line(name, message["src"], {"type": "echo_ok", "echo": body["echo"], "in_reply_to": body["msg_id"]}))
        else:
            print((time.monotonic() - body["sent"]) * 1000, file=sys.stderr, flush=True)


def logged(shardquake: str, role: str, flags: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [shardquake, "maelstrom", "test", "-w", "echo", "--bin", __file__, "--out", folder, *flags.split()]
        subprocess.run([*command, role], stdout=subprocess.DEVNULL, check=False)
        lines = [text for log in Path(folder, "nodes").iterdir() for text in log.read_text().splitlines()]
    return [float(text.split()[-1]) for text in lines]


def measure(shardquake: str) -> None:
    for latency in 0, 1:
        counts = logged(shardquake, "flood", f"--node-count 2 --rate 0 --latency {latency} --time-limit {SECONDS + 1}")
        print(f"--latency {latency}: {sum(counts) / SECONDS:,.0f} messages a second")
    delays = logged(shardquake, "stopwatch", f"--node-count 25 --latency 100 --rate 100 --time-limit {SECONDS}")
    added = statistics.quantiles([delay - 100 for delay in delays], n=100)
    print(f"25 nodes at --latency 100 --rate 100: {added[49]:.1f} ms added at the median, {added[98]:.1f} ms at p99")


if sys.argv[1] == "flood":
    flood()
elif sys.argv[1] == "stopwatch":
    stopwatch()
else:
    measure(sys.argv[1])
