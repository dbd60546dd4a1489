"""What the example nodes share: messages in and out, and calls to other nodes and to services."""

import asyncio
import itertools
import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any

Body = dict[str, Any]
# Gives the fields of the reply, or None for no reply.
Handler = Callable[[Body], Awaitable[Body | None]]

TXN_CONFLICT = 30


class Refusal(Exception):
    """An error reply. One that a handler lets through is passed on to whoever asked."""

    def __init__(self, code: int) -> None:
        self.code = code


class Node:
    def __init__(self) -> None:
        self.name = ""
        self.peers: list[str] = []
        self.handlers: dict[str, Handler] = {}
        self.calls: dict[int, asyncio.Future[Body]] = {}
        self.ids = itertools.count(1)

    def on(self, handler: Handler) -> Handler:
        """Has a function handle the messages whose type is its name."""
        self.handlers[handler.__name__] = handler
        return handler

    def send(self, dest: str, body: Body) -> None:
        print(json.dumps({"src": self.name, "dest": dest, "body": body}), flush=True)

    async def call(self, dest: str, body: Body) -> Body:
        """Waits for the reply, for ever if it is lost. Services always answer."""
        msg_id = next(self.ids)
        self.calls[msg_id] = asyncio.get_running_loop().create_future()
        self.send(dest, {**body, "msg_id": msg_id})
        reply = await self.calls[msg_id]
        if reply["type"] == "error":
            raise Refusal(reply["code"])
        return reply

    async def read(self, service: str, key: Any, default: Any) -> Any:
        try:
            return (await self.call(service, {"type": "read", "key": key}))["value"]
        except Refusal:
            return default

    async def swap(self, service: str, key: Any, old: Any, new: Any) -> bool:
        """Compare-and-set, which also creates the key."""
        try:
            await self.call(service, {"type": "cas", "key": key, "from": old, "to": new, "create_if_not_exists": True})
        except Refusal:
            return False
        return True

    async def handle(self, sender: str, body: Body) -> None:
        try:
            fields = await self.handlers[body["type"]](body)
            reply = None if fields is None else {**fields, "type": body["type"] + "_ok"}
        except Refusal as refusal:
            reply = {"type": "error", "code": refusal.code}
        if reply is not None:
            self.send(sender, {**reply, "in_reply_to": body["msg_id"]})

    async def serve(self, tick: Callable[[], None] | None, period: float) -> None:
        lines = asyncio.StreamReader(limit=1 << 26)
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
        async with asyncio.TaskGroup() as tasks:
            if tick:
                tasks.create_task(repeat(tick, period))
            async for line in lines:
                message = json.loads(line)
                body = message["body"]
                if body["type"] == "init":
                    self.name = body["node_id"]
                    self.peers = [name for name in body["node_ids"] if name != self.name]
                    self.send(message["src"], {"type": "init_ok", "in_reply_to": body["msg_id"]})
                elif "in_reply_to" not in body:
                    tasks.create_task(self.handle(message["src"], body))
                elif body["in_reply_to"] in self.calls:
                    self.calls.pop(body["in_reply_to"]).set_result(body)

    def run(self, tick: Callable[[], None] | None = None, period: float = 0.1) -> None:
        """Serves, and calls `tick` every `period` seconds."""
        asyncio.run(self.serve(tick, period))


async def repeat(tick: Callable[[], None], period: float) -> None:
    while True:
        await asyncio.sleep(period)
        tick()
