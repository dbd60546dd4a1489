#!/usr/bin/env python3
"""Reruns the figures of the built-in store, each as one `shardquake bench`, after the machine's own limits.

Usage: store.py SHARDQUAKE [PART...]. It compares with the `etcd` on the PATH, and keeps its data in the current folder.
"""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

AGAINST_ETCD = "--target shardkv,etcd --concurrency 1,64 --client-processes 1,16 --time-limit 4.5"
PACED_DISKS = "--knob disk_kilobytes_per_second=2000 --value-size 1KB --keys 1000"
BENCHMARKS = {
    "puts": f"--mix put {AGAINST_ETCD}",
    "gets": f"--mix get {AGAINST_ETCD}",
    "groups": "--mix put --groups 3,1 --concurrency 64,192 --time-limit 6 --warmup 2",
    "disks": f"--mix put --groups 5,2,1 {PACED_DISKS} --concurrency 500 --time-limit 6 --rounds 2",
    "move": "--mix put --nemesis move --hot-shard --value-size 4KB --keys 4000 --concurrency 64 --time-limit 20",
}
SAMPLES = 2000
MESSAGE = b"x" * 150


def median_microseconds(step: Callable[[], object]) -> float:
    times = []
    for _ in range(SAMPLES):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def synced_write() -> float:
    """Writes over zeros, as the store's log does."""
    with tempfile.TemporaryFile(dir=".", buffering=0) as file:
        file.write(bytes(SAMPLES * len(MESSAGE)))
        os.fsync(file.fileno())
        file.seek(0)

        def write() -> None:
            file.write(MESSAGE)
            os.fdatasync(file.fileno())

        return median_microseconds(write)


def round_trip() -> float:
    """Sends a datagram to another process over loopback, which sends it back."""
    with socket.socket(type=socket.SOCK_DGRAM) as near, socket.socket(type=socket.SOCK_DGRAM) as far:
        far.bind(("127.0.0.1", 0))
        near.connect(far.getsockname())
        if (child := os.fork()) == 0:
            for _ in range(SAMPLES):
                far.sendto(*far.recvfrom(len(MESSAGE)))
            os._exit(0)
        median = median_microseconds(lambda: near.recv(near.send(MESSAGE)))
        os.waitpid(child, 0)
        return median


def print_limits() -> None:
    sync, trip = synced_write(), round_trip()
    print(f"A synced write takes {sync:.0f} µs, and a loopback round trip {trip:.0f} µs.")
    print(f"A get needs two round trips, so one client can make at most {1e6 / (2 * trip):,.0f} a second.")
    print(f"A put also needs a synced write, so at most {1e6 / (2 * trip + sync):,.0f}.", flush=True)


def main(shardquake: str, parts: list[str]) -> None:
    for part in parts:
        if part == "limits":
            print_limits()
            continue
        print(f"\n$ shardquake bench {BENCHMARKS[part]}", flush=True)
        if code := subprocess.run([shardquake, "bench", *BENCHMARKS[part].split()], check=False).returncode:
            sys.exit(code)


PARTS = ["limits", *BENCHMARKS]
if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
    sys.exit(f"{__doc__}The parts are {', '.join(PARTS)}.")
main(sys.argv[1], sys.argv[2:] or PARTS)
