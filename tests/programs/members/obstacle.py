"""obstacle.py PROGRAM...|PORT: has a child or a connection at point 1, and no longer at point 2."""

import socket
import subprocess
import sys

import points

if sys.argv[1].isdigit():
    obstacle = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
else:
    obstacle = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE)
with obstacle:
    points.reach(1)
points.reach(2)
points.report("log", "done")
