"""Hands out ids that are built from its machine's identity, once it has found its peers in every way that there is.

Usage: ids.py SOURCE NUMBER NAME... It exits if two machines turn out to share any part of their identity.
"""

import itertools
import json
import os
import select
import socket
import socketserver
import sys
from pathlib import Path

SOURCE, NUMBER, *NAMES = sys.argv[1:]
ETH0 = socket.if_nametoindex("eth0")


def random_file(folder):
    with open(f"{folder}/shardquake-worker", "x") as file:
        file.write(os.urandom(8).hex())
    return Path(file.name).read_text()


IDENTITY = {
    "mac": Path("/sys/class/net/eth0/address").read_text(),
    "host": socket.gethostname(),
    "host-file": Path("/etc/hostname").read_text(),
    "address": socket.gethostbyname(socket.gethostname()),
    "machine-id": Path("/etc/machine-id").read_text(),
    **{folder: random_file(folder) for folder in ("/tmp", "/var/tmp", "/dev/shm")},
}

v4 = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
v4.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
v4.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("239.1.2.3") + bytes(4))
v4.bind(("", 67))
ways = {
    "broadcast": (v4, [("255.255.255.255", 67)]),
    "subnet": (v4, [("10.77.0.255", 67)]),
    "multicast": (v4, [("239.1.2.3", 67)]),
    "names": (v4, [(name, 67) for name in NAMES]),
}
if Path("/proc/net/if_inet6").exists():
    v6 = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    v6.bind(("", 68))
    ways["ipv6"] = v6, [(f"fd77::{number + 1}", 68) for number in range(len(NAMES))]
    ways["ipv6-multicast"] = v6, [("ff02::1", 68, 0, ETH0)]

# A node announces itself until it hears that all the others have heard everyone.
heard, finished = set(), set()
while len(finished) < len(NAMES):
    has_heard_all = len(heard) == len(ways) * len(NAMES)
    for way, (sender, addresses) in ways.items():
        for address in addresses:
            sender.sendto(json.dumps([way, NUMBER, IDENTITY, has_heard_all]).encode(), address)
    while readable := select.select({sender for sender, _ in ways.values()}, [], [], 0.05)[0]:
        way, number, identity, is_done = json.loads(readable[0].recv(4096))
        assert number == NUMBER or not IDENTITY.items() & identity.items(), IDENTITY.items() & identity.items()
        heard.add((way, number))
        finished |= {number} if is_done else set()

PREFIX = IDENTITY.get(SOURCE, os.uname().release)
counter = itertools.count()


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        for _ in self.rfile:
            self.wfile.write(json.dumps(f"{PREFIX}-{next(counter)}").encode() + b"\n")


socketserver.ThreadingTCPServer(("", 8000), Handler).serve_forever()
