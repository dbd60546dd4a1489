#!/usr/bin/env python3
"""pn-counter as a CRDT: each node tells the others the sum of its own adds."""

from node import Body, Node

node = Node()
# For each node, how many adds it has had, and their sum.
shares: dict[str, tuple[int, int]] = {}


def tell_peers() -> None:
    for peer in node.peers:
        node.send(peer, {"type": "gossip", "shares": shares})


@node.on
async def gossip(body: Body) -> None:
    for name, (count, total) in body["shares"].items():
        if count > shares.get(name, (0, 0))[0]:
            shares[name] = (count, total)


@node.on
async def add(body: Body) -> Body:
    count, total = shares.get(node.name, (0, 0))
    shares[node.name] = (count + 1, total + body["delta"])
    return {}


@node.on
async def read(_: Body) -> Body:
    return {"value": sum(total for _, total in shares.values())}


node.run(tell_peers)
