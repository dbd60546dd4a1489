#!/usr/bin/env python3
"""unique-ids with no coordination: the node's name, this life of it, and a count."""

import itertools
import time

from node import Body, Node

node = Node()
life = time.time_ns()
counts = itertools.count()


@node.on
async def generate(_: Body) -> Body:
    return {"id": f"{node.name}-{life}-{next(counts)}"}


node.run()
