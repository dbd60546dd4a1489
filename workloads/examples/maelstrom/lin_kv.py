#!/usr/bin/env python3
"""lin-kv, by passing each request to the service of that name. Try seq-kv in its place."""

from node import Body, Node

SERVICE = "lin-kv"

node = Node()


@node.on
async def read(body: Body) -> Body:
    return {"value": (await node.call(SERVICE, body))["value"]}


@node.on
async def write(body: Body) -> Body:
    await node.call(SERVICE, body)
    return {}


@node.on
async def cas(body: Body) -> Body:
    await node.call(SERVICE, body)
    return {}


node.run()
