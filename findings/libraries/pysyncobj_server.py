"""A map on PySyncObj. Reads go through the log too, since the library promises nothing of a local one."""

import logging
from functools import partial

import front
from pysyncobj import SyncObj, SyncObjConf, SyncObjConsumer, replicated


class Map(SyncObjConsumer):
    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, str] = {}

    @replicated
    def apply(self, *command: str) -> str:
        return front.apply(self.values, *command)


def main() -> None:
    logging.basicConfig(level=logging.INFO)
    node = front.this_node()
    settings = SyncObjConf(
        journalFile="journal",
        fullDumpFile="snapshot",
        logCompactionMinEntries=node.snapshot_entries,
        # With the default of 5 s, a node would spend most of a short test unconnected.
        connectionRetryTime=0.5,
        commandsWaitLeader=False,
    )
    values = Map()
    raft = SyncObj(f"{node.address}:7000", [f"{peer}:7000" for peer in node.peers], settings, consumers=[values])
    front.serve(node.address, partial(values.apply, sync=True, timeout=front.TIMEOUT_SECONDS), raft._isLeader)


if __name__ == "__main__":
    main()
