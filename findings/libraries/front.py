"""Serves a replicated map of strings over HTTP. The path names an operation, and the body lists its arguments."""

import json
import sys
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

TIMEOUT_SECONDS = 2


class Refused(Exception):
    """The operation certainly did not happen. Any other exception leaves its outcome unknown."""


class Node(NamedTuple):
    snapshot_entries: int
    address: str
    peers: list[str]


def this_node() -> Node:
    entries, address, everyone = sys.argv[1:]
    return Node(int(entries), address, [peer for peer in everyone.split(",") if peer != address])


def number(address: str) -> int:
    return int(address.split(".")[-1])


def apply(values: dict[str, str], operation: str, key: str, value: str = "") -> str:
    """The state machine that each library replicates."""
    if operation == "get":
        return values.get(key, "")
    values[key] = values.get(key, "") + value if operation == "append" else value
    return ""


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients that hang up are everyday."""


def serve(address: str, perform: Callable[..., str], leads: Callable[[], bool]) -> None:
    """`perform` takes the arguments of `apply` that follow the map."""
    operations: dict[str, Callable[..., object]] = {name: partial(perform, name) for name in ("get", "put", "append")}
    operations["leader"] = leads

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                status, result = 200, operations[self.path[1:]](*arguments)
            except Refused as error:
                status, result = 409, str(error)
            except Exception as error:  # noqa: BLE001 - Each library has errors of its own.
                status, result = 500, repr(error)
            body = json.dumps(result)
            self.wfile.write(f"HTTP/1.1 {status} -\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    Server((address, 8000), Handler).serve_forever()
