"""A map on paxodin, which replicates a log by Paxos. Every operation is an entry, and peers talk over UDP."""

import contextlib
import json
import queue
import select
import socket
import threading
import uuid
from concurrent.futures import Future

import front
from paxodin import Session
from paxodin.errors import CommitTimeout, LeaderCatchingUp, NotLeader, ProposalLost, WindowFull
from paxodin.models import EntryKind
from paxodin.storage import FileHistory, FileJournal

PORT = 7000


class Datagrams:
    def __init__(self, node: front.Node) -> None:
        self.addresses = {front.number(peer): peer for peer in [node.address, *node.peers]}
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((node.address, PORT))

    def send(self, *, peer: int, frame: bytes) -> None:
        with contextlib.suppress(OSError):
            self.socket.sendto(frame, (self.addresses[peer], PORT))

    def receive(self, *, timeout: float) -> tuple[int, bytes] | None:
        if not select.select([self.socket], [], [], timeout)[0]:
            return None
        frame, (address, _) = self.socket.recvfrom(65536)
        return front.number(address), frame


class Map:
    """Only the main thread uses the session. Any error that is not handled here ends the process."""

    def __init__(self, node: front.Node) -> None:
        transport = Datagrams(node)
        self.session = Session(
            node_id=front.number(node.address),
            members=sorted(transport.addresses),
            configuration_id=1,
            journal=FileJournal("state"),
            history=FileHistory("state"),
            transport=transport,
            election_timeout=1.0,
        )
        self.requests: queue.SimpleQueue[tuple[tuple[str, ...], Future[str]]] = queue.SimpleQueue()
        self.values: dict[str, str] = {}
        self.applied = 0
        self.leads = False

    def perform(self, *command: str) -> str:
        reply: Future[str] = Future()
        self.requests.put((command, reply))
        try:
            return reply.result(front.TIMEOUT_SECONDS)
        finally:
            reply.cancel()

    def commit(self, command: tuple[str, ...]) -> str:
        # The library knows a proposal only by its bytes, so no two may be equal.
        slot = self.session.append(json.dumps([uuid.uuid4().hex, *command]).encode(), timeout=1).slot
        result = ""
        for committed in self.session.entries(self.applied + 1, limit=slot - self.applied):
            if committed.entry.kind is EntryKind.COMMAND:
                result = front.apply(self.values, *json.loads(committed.entry.body)[1:])
            self.applied = committed.slot
        if self.applied != slot:
            raise RuntimeError(f"slot {slot} is committed, but the entries end at {self.applied}")
        return result

    def run(self) -> None:
        while True:
            self.session.poll(timeout=0.02 if self.requests.empty() else 0)
            self.leads = self.session.is_leader
            if self.requests.empty():
                continue
            command, reply = self.requests.get()
            if reply.set_running_or_notify_cancel():
                try:
                    reply.set_result(self.commit(command))
                except (NotLeader, LeaderCatchingUp, WindowFull) as error:
                    reply.set_exception(front.Refused(type(error).__name__))
                except (CommitTimeout, ProposalLost) as error:
                    reply.set_exception(error)


def main() -> None:
    node = front.this_node()
    values = Map(node)
    threading.Thread(target=front.serve, args=(node.address, values.perform, lambda: values.leads), daemon=True).start()
    values.run()


if __name__ == "__main__":
    main()
