#!/usr/bin/env python3
"""Both txn workloads at strict serializability, with the whole database under one key of lin-kv."""

from node import TXN_CONFLICT, Body, Node, Refusal

node = Node()


@node.on
async def txn(body: Body) -> Body:
    before = await node.read("lin-kv", "database", {})
    after = dict(before)
    for step in body["txn"]:
        f, key, value = step
        if f == "r":
            step[2] = after.get(str(key))
        else:
            after[str(key)] = value if f == "w" else [*after.get(str(key), []), value]
    if after != before and not await node.swap("lin-kv", "database", before, after):
        raise Refusal(TXN_CONFLICT)
    return {"txn": body["txn"]}


node.run()
