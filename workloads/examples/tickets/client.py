"""Takes a ticket for each request. With --ping, exits 0 if the server answers."""

import json
import socket
import sys


def take() -> int:
    with socket.create_connection((sys.argv[1], 8000)) as connection:
        return int(connection.makefile().readline())


if "--ping" in sys.argv:
    take()
    sys.exit(0)

for line in sys.stdin:
    try:
        answer = {"type": "ok", "value": take()}
    except ConnectionRefusedError as error:
        answer = {"type": "fail", "error": str(error)}
    except (OSError, ValueError) as error:
        answer = {"type": "info", "error": str(error)}
    print(json.dumps({"id": json.loads(line)["id"], **answer}), flush=True)
