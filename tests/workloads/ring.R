# Rmpi, whose C functions have the names of Fortran's bindings, with a request open at each point.
library(Rmpi)
dyn.load(commandArgs(trailingOnly = TRUE)[1])
rank <- mpi.comm.rank(0)
size <- mpi.comm.size(0)
invisible(.C("begin_from_r", rank, size))
for (round in 1:2) {
  mpi.isend.Robj(list(from = rank, round = round), (rank + 1) %% size, 5, comm = 0, request = 0)
  invisible(.C("test_checkpoint"))
  got <- mpi.recv.Robj((rank + size - 1) %% size, 5, comm = 0)
  mpi.wait(0)
  stopifnot(got$round == round, got$from == (rank + size - 1) %% size)
  stopifnot(all(unlist(mpi.allgather.Robj(rank, comm = 0)) == 0:(size - 1)))
}
invisible(mpi.finalize())
invisible(.C("test_end"))
