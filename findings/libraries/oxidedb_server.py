"""A map on OxideDB's Raft node. Reads use its ReadIndex, which it documents as never stale."""

import json
from concurrent.futures import ThreadPoolExecutor

import front
import grpc
from oxidedb.proto.raft_pb2_grpc import add_RaftServiceServicer_to_server
from oxidedb.raft.network_client import RaftNetworkClient
from oxidedb.raft.node import MemoryRaftNode, NodeState
from oxidedb.raft.raft_servicer import RaftServicer
from oxidedb.raft.state_machine import ApplyResult, ErrorCode, ReadResult
from oxidedb.raft.storage import EngineRaftStorage
from oxidedb.storage.engine import SQLiteEngine


class Map:
    def __init__(self) -> None:
        self.values: dict[str, str] = {}

    def apply(self, command: bytes) -> ApplyResult:
        front.apply(self.values, *json.loads(command))
        return ApplyResult(True)

    def get(self, key: bytes, timestamp: int | None) -> ReadResult:
        return ReadResult(True, front.apply(self.values, "get", key.decode()).encode())

    def snapshot(self) -> bytes:
        return json.dumps(self.values).encode()

    def restore(self, snapshot: bytes) -> None:
        self.values = json.loads(snapshot)


def main() -> None:
    node = front.this_node()
    raft = MemoryRaftNode(
        front.number(node.address),
        [front.number(peer) for peer in node.peers],
        Map(),
        # The defaults are too short for a busy machine.
        election_timeout_min=600,
        election_timeout_max=1200,
        heartbeat_interval=150,
        storage=EngineRaftStorage(SQLiteEngine("./raft.db", synchronous="FULL")),
        network_client=RaftNetworkClient({front.number(peer): f"{peer}:7000" for peer in node.peers}, timeout=0.5),
        snapshot_interval=node.snapshot_entries,
    )
    server = grpc.server(ThreadPoolExecutor(10))
    add_RaftServiceServicer_to_server(RaftServicer(raft), server)
    server.add_insecure_port(f"{node.address}:7000")
    server.start()

    def perform(operation: str, key: str, value: str = "") -> str:
        if operation == "get":
            result = raft.get(key.encode())
        else:
            result = raft.propose(json.dumps([operation, key, value]).encode(), front.TIMEOUT_SECONDS)
        if result.error_code == ErrorCode.ERR_NOT_LEADER:
            raise front.Refused(result.error_msg)
        if not result.success:
            raise RuntimeError(result.error_msg)
        return str(result.value.decode()) if operation == "get" else ""

    front.serve(node.address, perform, lambda: bool(raft.state == NodeState.LEADER))


if __name__ == "__main__":
    main()
