#!/usr/bin/env python3
"""A Maelstrom echo node that first tries the calls which a simulator must answer, and crashes if one is wrong.

It passes on a real kernel too. What may differ from run to run goes to its log.
"""

import ctypes
import errno
import fcntl
import json
import os
import random
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable

LIBC = ctypes.CDLL(None)
LARGE = bytes(range(256)) * 12_000


def fails_with(code: int, call: Callable[[], object]) -> None:
    try:
        call()
    except OSError as error:
        assert error.errno == code, error
    else:
        raise AssertionError(f"no {errno.errorcode[code]}")


def read_all(read: Callable[[int], bytes]) -> bytes:
    return b"".join(iter(lambda: read(50_000), b""))


def pipes_and_children() -> None:
    source, sink = os.pipe()
    child = os.fork()
    if child == 0:
        os._exit(7 if os.write(sink, LARGE) == len(LARGE) else 1)
    os.close(sink)
    assert read_all(lambda most: os.read(source, most)) == LARGE
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    sleeper = subprocess.Popen(["sleep", "1000"])
    sleeper.terminate()
    assert sleeper.wait() == -signal.SIGTERM


def timers_and_signals() -> None:
    began = time.monotonic()
    assert select.select([os.pipe()[0]], [], [], 0.02) == ([], [], [])
    assert not threading.Event().wait(0.02)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    assert signal.sigwait([signal.SIGALRM]) == signal.SIGALRM
    timer = LIBC.timerfd_create(time.CLOCK_MONOTONIC, 0)
    assert LIBC.timerfd_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 0, 20_000_000), None) == 0
    assert int.from_bytes(os.read(timer, 8), sys.byteorder) == 1
    assert time.monotonic() - began >= 0.08
    while time.monotonic() - began < 0.085:
        pass


def file_locks() -> None:
    with open("lock", "wb") as first, open("lock", "wb") as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        began = time.monotonic()
        threading.Timer(0.02, fcntl.flock, [first, fcntl.LOCK_UN]).start()
        fcntl.flock(second, fcntl.LOCK_EX)
        assert time.monotonic() - began >= 0.02


def tcp() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        fails_with(errno.EADDRINUSE, lambda: socket.socket().bind(address))
        client = socket.create_connection(address)
        server, peer = listener.accept()
        assert (peer, client.getpeername()) == (client.getsockname(), address)
        threading.Thread(target=lambda: (client.sendall(LARGE), client.shutdown(socket.SHUT_WR))).start()
        assert read_all(server.recv) == LARGE
        server.sendall(b"still open")
        server.close()
        assert read_all(client.recv) == b"still open"
    fails_with(errno.ECONNREFUSED, lambda: socket.socket().connect(address))
    with socket.socket() as hurried:
        hurried.setblocking(False)
        assert hurried.connect_ex(address) == errno.EINPROGRESS
        select.select([], [hurried], [])
        assert hurried.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ECONNREFUSED
    return address[1]


def racing_threads() -> str:
    source, sink = os.pipe()
    writers = [threading.Thread(target=lambda n=n: [os.write(sink, n) for _ in range(20)]) for n in [b"a", b"b", b"c"]]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    return os.read(source, 60).decode()


pipes_and_children()
timers_and_signals()
file_locks()
with open("/dev/urandom", "rb") as device, open("/proc/self/stat", encoding="ascii") as stat:
    print(tcp(), racing_threads(), random.random(), device.read(8), stat.read(), file=sys.stderr)
print(time.time_ns(), os.times(), os.stat("lock").st_mtime_ns, os.getcwd(), id(object()), hash("a"), file=sys.stderr)

for line in sys.stdin:
    request = json.loads(line)
    body = request["body"]
    reply = {"type": body["type"] + "_ok", "in_reply_to": body["msg_id"], "echo": body.get("echo")}
    print(json.dumps({"src": request["dest"], "dest": request["src"], "body": reply}), flush=True)
