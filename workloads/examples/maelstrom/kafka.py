#!/usr/bin/env python3
"""kafka, with each log and each committed offset under a key of the service lin-kv."""

from node import Body, Node

node = Node()


@node.on
async def send(body: Body) -> Body:
    key = ["log", body["key"]]
    while True:
        log = await node.read("lin-kv", key, [])
        if await node.swap("lin-kv", key, log, [*log, body["msg"]]):
            return {"offset": len(log)}


@node.on
async def poll(body: Body) -> Body:
    msgs = {}
    for key, offset in body["offsets"].items():
        log = await node.read("lin-kv", ["log", key], [])
        msgs[key] = list(enumerate(log))[offset:]
    return {"msgs": msgs}


@node.on
async def commit_offsets(body: Body) -> Body:
    for key, offset in body["offsets"].items():
        await node.call("lin-kv", {"type": "write", "key": ["committed", key], "value": offset})
    return {}


@node.on
async def list_committed_offsets(body: Body) -> Body:
    offsets = {key: await node.read("lin-kv", ["committed", key], None) for key in body["keys"]}
    return {"offsets": {key: offset for key, offset in offsets.items() if offset is not None}}


node.run()
