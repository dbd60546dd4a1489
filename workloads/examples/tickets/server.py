"""A toy to test: each connection is given the next ticket."""

import socket
import sys
from pathlib import Path

ADDRESS = sys.argv[1]
SAVE_EVERY = int(sys.argv[2])
SAVED = Path("last-ticket")

ticket = int(SAVED.read_text()) if SAVED.exists() else 0
with socket.create_server((ADDRESS, 8000)) as server:
    while True:
        connection, _ = server.accept()
        ticket += 1
        if ticket % SAVE_EVERY == 0:
            Path("draft").write_text(str(ticket))
            Path("draft").replace(SAVED)
        with connection:
            try:
                connection.sendall(f"{ticket}\n".encode())
            except OSError:
                pass  # The client has gone, and its ticket with it.
