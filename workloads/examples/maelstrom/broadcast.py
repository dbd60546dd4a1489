#!/usr/bin/env python3
"""broadcast and g-set. One node is the hub of a star, and news is sent in batches until it is acknowledged."""

import time
from collections import defaultdict

from node import Body, Node

RETRY_SECONDS = 0.5

node = Node()
elements: set[int] = set()
# For each neighbour, what it is not known to have, and when each is to be sent next.
owed: dict[str, dict[int, float]] = defaultdict(dict)
is_broadcast = False


def neighbours() -> list[str]:
    hub = min([node.name, *node.peers])
    return node.peers if node.name == hub else [hub]


def learn(news: list[int], source: str | None = None) -> None:
    for element in set(news) - elements:
        elements.add(element)
        for neighbour in neighbours():
            if neighbour != source:
                owed[neighbour][element] = 0.0


def tell_neighbours() -> None:
    now = time.monotonic()
    for neighbour, debts in owed.items():
        due = [element for element, when in debts.items() if when <= now]
        debts.update(dict.fromkeys(due, now + RETRY_SECONDS))
        if due:
            node.send(neighbour, {"type": "gossip", "from": node.name, "elements": due})


@node.on
async def gossip(body: Body) -> None:
    learn(body["elements"], body["from"])
    node.send(body["from"], {"type": "heard", "from": node.name, "elements": body["elements"]})


@node.on
async def heard(body: Body) -> None:
    for element in body["elements"]:
        owed[body["from"]].pop(element, None)


@node.on
async def topology(_: Body) -> Body:
    global is_broadcast
    is_broadcast = True
    return {}


@node.on
async def broadcast(body: Body) -> Body:
    learn([body["message"]])
    return {}


@node.on
async def add(body: Body) -> Body:
    learn([body["element"]])
    return {}


@node.on
async def read(_: Body) -> Body:
    return {"messages" if is_broadcast else "value": sorted(elements)}


node.run(tell_neighbours)
