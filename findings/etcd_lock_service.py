"""A client for etcd's lock service, through its JSON gateway. It never renews a lease."""

import base64
import http.client
import json
import math
import sys
from typing import Any


class Locks:
    def __init__(self, address: str) -> None:
        self.connection = http.client.HTTPConnection(address, 2379)
        self.keys: dict[tuple[str, int], str] = {}

    def call(self, path: str, body: dict[str, Any]) -> Any:
        self.connection.request("POST", "/v3/" + path, json.dumps(body))
        response = self.connection.getresponse()
        reply = response.read()
        if response.status != 200:
            raise http.client.HTTPException(reply.decode())
        return json.loads(reply)

    def acquire(self, lock: str, seconds: float) -> dict[str, Any]:
        """The token is the revision at which the lock was granted.

        A lock passes on only when its holder's key is deleted, so no two grants may share a revision.
        """
        try:
            lease = self.call("lease/grant", {"TTL": math.ceil(seconds)})["ID"]
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            return {"type": "fail", "error": str(error)}
        grant = self.call("lock/lock", {"name": base64.b64encode(lock.encode()).decode(), "lease": lease})
        token = int(grant["header"]["revision"])
        self.keys[lock, token] = grant["key"]
        return {"type": "ok", "value": token}

    def perform(self, request: dict[str, Any]) -> dict[str, Any]:
        lock, value = request["key"], request["value"]
        if request["f"] == "acquire":
            return self.acquire(lock, value["lease"])
        key = self.keys.pop((lock, value["token"]), None)
        if key is None:
            return {"type": "fail", "error": "this client does not hold the lock"}
        self.call("lock/unlock", {"key": key})
        return {"type": "ok"}


def main() -> None:
    locks = Locks(sys.argv[1])
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = locks.perform(request)
        except (OSError, http.client.HTTPException) as error:
            answer = {"type": "info", "error": str(error)}
        print(json.dumps({"id": request["id"], **answer}), flush=True)


if __name__ == "__main__":
    main()
