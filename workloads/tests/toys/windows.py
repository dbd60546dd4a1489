"""A store with a log and snapshots, and a choice of windows in which a crash loses what it has acknowledged.

Usage: windows.py ADDRESS WINDOW open|closed EVERY. WINDOW chooses how it keeps its files. With `closed` it does the
same work in an order that is safe. It takes a snapshot after EVERY writes since its start, or for `swap-by-timer`
every 4 s.
"""

import json
import os
import socketserver
import sys
import threading
import time
from pathlib import Path

ADDRESS, WINDOW, STATE, EVERY = sys.argv[1:]
IS_OPEN = STATE == "open"
LOCK = threading.Lock()
DUE = threading.Event()
# Each key's version and value, so that replaying a record twice does no harm.
values = {}
writes = 0


def letters(count):
    return bytes(ord("a") + byte % 26 for byte in os.urandom(count)).decode()


def sync(path):
    file = os.open(path, os.O_RDONLY)
    os.fsync(file)
    os.close(file)


def dump(path):
    Path(path).write_text(json.dumps(values))


def install(path, name="snapshot"):
    sync(path)
    os.rename(path, name)
    sync(".")


def empty_log():
    os.ftruncate(log, 0)
    os.fsync(log)


def unlink_then_rename():
    dump("snapshot.tmp")
    sync("snapshot.tmp")
    if IS_OPEN:
        Path("snapshot").unlink(missing_ok=True)
    os.rename("snapshot.tmp", "snapshot")
    sync(".")
    empty_log()


def empty_log_early():
    dump("snapshot.tmp")
    if IS_OPEN:
        empty_log()
    install("snapshot.tmp")
    empty_log()


def rename_unsynced():
    path = f"tmp{letters(8)}"
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    os.write(file, json.dumps(values).encode())
    if not IS_OPEN:
        os.fsync(file)
    os.rename(path, "snapshot")
    os.fsync(file)
    os.close(file)
    sync(".")
    empty_log()


def overwrite():
    if IS_OPEN:
        dump("snapshot")
        sync("snapshot")
    else:
        dump("snapshot.tmp")
        install("snapshot.tmp")
    empty_log()


def point_early():
    """Each snapshot has a folder of its own, and the file `current` names the newest."""
    folder = Path("-".join(os.urandom(count).hex() for count in (4, 2, 2, 2, 6)))
    folder.mkdir()
    dump(folder / "snapshot")
    if not IS_OPEN:
        sync(folder / "snapshot")
        sync(folder)
    Path("current.tmp").write_text(folder.name)
    install("current.tmp", "current")
    sync(folder / "snapshot")
    sync(folder)
    empty_log()
    for old in Path().glob("*/snapshot"):
        if old.parent != folder:
            old.unlink()
            old.parent.rmdir()


def drop_old_first():
    """Snapshots are numbered, and a thread of their own takes them."""
    old = sorted(Path().glob("*.snap"))
    new = f"{sum(version for version, _ in values.values()):016x}.snap"
    dump("next")
    sync("next")
    for path in old if IS_OPEN else []:
        path.unlink()
    install("next", new)
    empty_log()
    for path in old:
        if path.name != new:
            path.unlink(missing_ok=True)


def swap_by_timer():
    """Each step has a thread of its own, as in a pool, and the names are random letters."""
    new, old = letters(9), letters(9)
    steps = [lambda: dump(new), lambda: sync(new)]
    if IS_OPEN and Path("snapshot").exists():
        steps.append(lambda: os.rename("snapshot", old))
    steps += [lambda: os.rename(new, "snapshot"), lambda: sync("."), lambda: Path(old).unlink(missing_ok=True)]
    for step in [*steps, empty_log]:
        thread = threading.Thread(target=step)
        thread.start()
        thread.join()


def keep_time():
    while WINDOW == "swap-by-timer":
        time.sleep(4)
        DUE.set()


def note_length():
    """There is no snapshot. The file `length` says how much of the log is whole, and a shorter log is thrown away."""
    if not IS_OPEN:
        os.fsync(log)
    file = os.open("length", os.O_WRONLY | os.O_CREAT)
    os.write(file, b"%20d" % os.fstat(log).st_size)
    os.fsync(log)
    os.fsync(file)
    os.close(file)


def safely():
    dump("snapshot.tmp")
    install("snapshot.tmp")
    empty_log()


SNAPSHOTS = {
    "unlink-then-rename": unlink_then_rename,
    "empty-log-early": empty_log_early,
    "rename-unsynced": rename_unsynced,
    "overwrite": overwrite,
    "point-early": point_early,
    "drop-old-first": drop_old_first,
    "rewrite-in-recovery": safely,
    "swap-by-timer": swap_by_timer,
    "length-early": lambda: None,
}


def take_snapshots():
    while DUE.wait():
        with LOCK:
            DUE.clear()
            SNAPSHOTS[WINDOW]()


def save(key, record):
    global writes
    os.write(log, json.dumps({key: record}).encode() + b"\n")
    note_length() if WINDOW == "length-early" else os.fsync(log)
    values[key] = record
    writes += 1
    if writes % int(EVERY) == 0 and WINDOW != "swap-by-timer":
        DUE.set() if WINDOW == "drop-old-first" else SNAPSHOTS[WINDOW]()


def recover():
    current = Path("current")
    numbered = sorted(Path().glob("*.snap"))
    snapshot = Path(current.read_text(), "snapshot") if current.exists() else (numbered or [Path("snapshot")])[-1]
    try:
        values.update(json.loads(snapshot.read_text()))
    except (OSError, ValueError):
        print("starting without a snapshot", file=sys.stderr, flush=True)
    if Path("length").exists() and int(Path("length").read_text() or 0) > os.fstat(log).st_size:
        os.ftruncate(log, 0)
    whole = [line for line in Path("log").read_bytes().splitlines(keepends=True) if line.endswith(b"\n")]
    for line in whole:
        for key, record in json.loads(line).items():
            values[key] = max(record, values.get(key, record))
    if WINDOW == "rewrite-in-recovery" and IS_OPEN:
        os.ftruncate(log, 0)
        os.write(log, b"".join(whole))
    else:
        os.ftruncate(log, sum(map(len, whole)))
    os.fsync(log)
    sync(".")


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            request = json.loads(line)
            with LOCK:
                version, value = values.get(request["key"], (0, ""))
                if request["f"] != "get":
                    value = (value if request["f"] == "append" else "") + request["value"]
                    save(request["key"], [version + 1, value])
            self.wfile.write(json.dumps(value).encode() + b"\n")


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128


log = os.open("log", os.O_RDWR | os.O_CREAT | os.O_APPEND)
recover()
threading.Thread(target=take_snapshots).start()
threading.Thread(target=keep_time).start()
Server((ADDRESS, 8000), Handler).serve_forever()
