"""A Shardquake client: one JSON request a line in, one JSON answer a line out."""

import http.client
import json
import sys
from typing import Any

METHODS = {"get": "GET", "put": "PUT", "append": "POST"}


def perform(address: str, request: dict[str, Any]) -> dict[str, Any]:
    """Make one attempt. Shardquake owns the timeouts, and a retry could apply a write twice."""
    connection = http.client.HTTPConnection(address, 8000)
    try:
        connection.connect()
    except OSError as error:
        # Nothing was sent, so nothing can have happened.
        return {"type": "fail", "error": str(error)}
    try:
        connection.request(METHODS[request["f"]], "/" + request["key"], request["value"])
        response = connection.getresponse()
        body = response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        # It may have arrived. When in doubt, say "info".
        return {"type": "info", "error": str(error)}
    finally:
        connection.close()
    if response.status == 200:
        return {"type": "ok", "value": body}
    if response.status == 403:
        # This server says 403 only when it has changed nothing.
        return {"type": "fail", "error": body}
    return {"type": "info", "error": f"{response.status} {body}"}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        answer = perform(sys.argv[1], request)
        print(json.dumps({"id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    main()
