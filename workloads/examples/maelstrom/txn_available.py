#!/usr/bin/env python3
"""txn-rw-register at read committed, and available through any partition: the last writer wins."""

from node import Body, Node

node = Node()
clock = 0
values: dict[int, int] = {}
stamps: dict[int, tuple[int, str]] = {}


def store(key: int, value: int, stamp: tuple[int, str]) -> None:
    if stamp >= stamps.get(key, (0, "")):
        stamps[key] = stamp
        values[key] = value


@node.on
async def replicate(body: Body) -> None:
    global clock
    clock = max(clock, body["clock"])
    for key, value in body["writes"]:
        store(key, value, (body["clock"], body["from"]))


@node.on
async def txn(body: Body) -> Body:
    global clock
    clock += 1
    stamp = (clock, node.name)
    writes = []
    for step in body["txn"]:
        f, key, value = step
        if f == "r":
            step[2] = values.get(key)
        else:
            store(key, value, stamp)
            writes.append([key, value])
    for peer in node.peers if writes else []:
        node.send(peer, {"type": "replicate", "from": node.name, "clock": clock, "writes": writes})
    return {"txn": body["txn"]}


node.run()
