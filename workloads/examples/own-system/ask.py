"""Exits 0 if the node answers and, when a role is given, has that role."""

import http.client
import sys

connection = http.client.HTTPConnection(sys.argv[1], 8000, timeout=1)
connection.request("OPTIONS", "/")
role = connection.getresponse().read().decode()
sys.exit(0 if sys.argv[2:] in ([], [role]) else 1)
