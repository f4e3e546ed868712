"""What the kernel keeps between relatives, each of it in the middle of its use at every point."""

import ctypes
import mmap
import os
import signal
import socket

import points

IN_CREATE = 0x100
libc = ctypes.CDLL(None)


def child(work):
    pid = os.fork()
    if pid == 0:
        os._exit(work() or 0)
    return pid


def lead_group():
    os.setpgid(0, 0)
    os.write(ready[1], b"g")
    signal.pause()


def count(point):
    parent = os.getppid()
    os.write(ready[1], b"c")
    points.await_release(point)
    memory[0] += point
    os.write(shared_offset, b"child\n")
    return 0 if os.getppid() == parent else 1


def orphan(point):
    os.write(ready[1], b"o")
    points.await_release(point)
    pair[1].send(b"from an orphan")


ready = os.pipe()
memory = mmap.mmap(-1, 4096)
pair = socket.socketpair(type=socket.SOCK_DGRAM)
shared_offset = os.open("turns", os.O_WRONLY | os.O_CREAT)
os.mkdir("watched")
watches = libc.inotify_init()
watch = libc.inotify_add_watch(watches, b"watched", IN_CREATE)
os.mkfifo("fifo")
fifo = os.open("fifo", os.O_RDWR)
for point in points.POINTS:
    pair[1].send(b"datagram")
    zombie = child(lambda: 10 + point)
    os.waitid(os.P_PID, zombie, os.WEXITED | os.WNOWAIT)
    leader, counter = child(lead_group), child(lambda: count(point))
    os.waitpid(child(lambda: child(lambda: orphan(point)) and 0), 0)
    for _ in range(3):
        os.read(ready[0], 1)
    os.write(fifo, b"unread")
    points.reach(point)

    assert os.getpgid(leader) == leader
    os.killpg(leader, signal.SIGTERM)
    statuses = [os.waitpid(pid, 0)[1] for pid in (zombie, leader, counter)]
    os.write(shared_offset, b"parent\n")
    points.report(f"watched/{point}")
    event = os.read(watches, 4096)
    points.report("seen", statuses, memory[0], os.read(fifo, 99), pair[0].recv(99), pair[0].recv(99),
                  event[:4] == bytes([watch, 0, 0, 0]), event[16:17])
os.unlink("fifo")
