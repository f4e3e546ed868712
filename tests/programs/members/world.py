"""Importing this loads and starts MPI, as importing mpi4py does, which Debian has for one MPI only."""

import atexit
import ctypes
import os
import pickle

ROOM = 256

_library = ctypes.CDLL(os.environ["TEST_WORLD"], ctypes.RTLD_GLOBAL)
_place = ctypes.c_int(), ctypes.c_int()
_library.world_start(*map(ctypes.byref, _place))
atexit.register(_library.world_end)
rank, size = (number.value for number in _place)


def allgather(value):
    gathered = ctypes.create_string_buffer(ROOM * size)
    _library.world_allgather(pickle.dumps(value).ljust(ROOM), gathered, ROOM)
    return [pickle.loads(gathered.raw[at:]) for at in range(0, ROOM * size, ROOM)]


def allreduce(value):
    return sum(allgather(value))
