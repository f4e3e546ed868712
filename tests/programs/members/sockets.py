"""sockets.py [unix|hosts]: a ring of connections, with bytes in flight at each point, and new ones."""

import hashlib
import socket
import sys

import points
import world

if "unix" in sys.argv:
    family, place = socket.AF_UNIX, f"\0ckpt-test-{points.BIRTHMARK}"
else:
    host = socket.gethostname() if "hosts" in sys.argv else "127.0.0.1"
    family, place = socket.AF_INET, (socket.gethostbyname(host), 0)
listener = socket.create_server(place, family=family)
following = world.allgather(listener.getsockname())[(world.rank + 1) % world.size]


def join_ring():
    outgoing = socket.socket(family)
    outgoing.connect(following)
    return outgoing, listener.accept()[0]


outgoing, incoming = join_ring()
names = outgoing.getsockname(), outgoing.getpeername()
for point in points.POINTS:
    outgoing.sendall(hashlib.shake_128(f"{point} {world.rank}".encode()).digest(50000))
    incoming.sendall(b"back")
    points.reach(point)
    assert names == (outgoing.getsockname(), outgoing.getpeername())
    digest = hashlib.sha1(incoming.recv(50000, socket.MSG_WAITALL)).hexdigest()
    later = join_ring()
    later[0].sendall(bytes([world.rank]))
    points.report(f"received.{world.rank}", digest, outgoing.recv(4), later[1].recv(1))
    for end in later:
        end.close()
