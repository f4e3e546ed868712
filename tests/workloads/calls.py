"""mpi4py's common calls, with objects of each kind alive at each point."""
import ctypes
import pickle
import sys

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib, pkl5

points = ctypes.CDLL(sys.argv[1])
world = MPI.COMM_WORLD
rank, size = world.rank, world.size
right, left = (rank + 1) % size, (rank - 1) % size
points.test_begin(rank, size)

for _ in range(2):
    split = world.Split(rank % 2)
    inter = split.Create_intercomm(0, world, 1 - rank % 2)
    comms = [world.Dup(MPI.INFO_NULL), world.Clone(), world.Create(world.group), inter.Merge(rank % 2 == 1),
             world.Create_group(world.group), world.Split_type(MPI.COMM_TYPE_SHARED),
             pkl5.Intracomm(world.Dup()), world.Create_cart([size]).Sub([True]),
             world.Create_dist_graph_adjacent([left], [right])]
    record = dtlib.from_numpy_dtype(np.dtype([("a", "i4"), ("b", "f8", 3)], align=True)).Commit()
    shared = MPI.Win.Allocate_shared(8, 8, comm=world)
    dynamic = MPI.Win.Create_dynamic(comm=world)
    file = MPI.File.Open(world, "calls.bin", MPI.MODE_CREATE | MPI.MODE_RDWR | MPI.MODE_DELETE_ON_CLOSE)
    memory = MPI.Alloc_mem(1 << 16)
    MPI.Attach_buffer(memory)
    sends = [world.issend({"from": rank}, right, 1),
             world.ibsend(rank, right, 2), world.isend(rank, right, 3)]
    message = world.mprobe(left, 3)
    barrier = split.Ibarrier()
    copy, duplicating = world.Idup()  # last: Open MPI 4.1 can hang if it makes another meanwhile
    copy.name = "early"

    points.test_checkpoint()

    duplicating.Wait()
    assert copy.name == "early" and copy.Get_errhandler() == MPI.ERRORS_RETURN
    status = MPI.Status()
    assert world.irecv(source=left, tag=1).wait(status) == {"from": left} and status.source == left
    assert world.recv(source=left, tag=2) == left and message.recv() == left
    MPI.Request.waitall([*sends, barrier])
    for comm in [copy, *comms]:
        assert comm.allreduce(1) == size and comm.scan(1) == comm.rank + 1
        assert comm.alltoall([comm.rank] * size) == comm.allgather(comm.rank) == list(range(size))
        assert MPI.Comm.f2py(comm.py2f()) == comm
    assert comms[-1].neighbor_allgather(rank) == [left]
    assert inter.allreduce(1) == inter.remote_size
    assert dtlib.to_numpy_dtype(record).itemsize == record.extent and record.decode()[1] == "RESIZED"
    assert len(shared.Shared_query(right)[0]) == 8 and dynamic.flavor == MPI.WIN_FLAVOR_DYNAMIC
    file.Write_ordered(pickle.dumps(rank))
    assert file.Get_view()[3] == "native" and file.Get_info().Get_nkeys() >= 0
    try:
        world.Send(b"", size)
        raise AssertionError("no error")
    except MPI.Exception as error:
        assert error.error_class == MPI.ERR_RANK
    MPI.Detach_buffer()
    MPI.Free_mem(memory)
    file.Close()
    for handle in [copy, split, inter, *comms, record, shared, dynamic]:
        handle.Free()

MPI.Finalize()
points.test_end()
