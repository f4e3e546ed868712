"""Between its two points it spawns a process without the library, which appends to a file."""

import sys

from mpi4py import MPI

import points

if (parent := MPI.Comm.Get_parent()) != MPI.COMM_NULL:
    points.report("log", "spawned")
    parent.Disconnect()
else:
    points.reach(1)
    MPI.COMM_WORLD.Spawn("/usr/bin/env", ["-u", "LD_PRELOAD", sys.executable, __file__]).Disconnect()
    points.reach(2)
