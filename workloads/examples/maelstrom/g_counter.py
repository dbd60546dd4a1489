#!/usr/bin/env python3
"""g-counter on the service seq-kv."""

import itertools

from node import Body, Node

node = Node()
stamps = itertools.count()


@node.on
async def add(body: Body) -> Body:
    while body["delta"] != 0:
        total = await node.read("seq-kv", "total", 0)
        if await node.swap("seq-kv", "total", total, total + body["delta"]):
            break
    return {}


@node.on
async def read(_: Body) -> Body:
    # A read may be stale, but no older than this node's last write.
    await node.call("seq-kv", {"type": "write", "key": node.name, "value": next(stamps)})
    return {"value": await node.read("seq-kv", "total", 0)}


node.run()
