! Checkpoints at arbitrary moments, mostly inside the bindings, while sentinels are in use.
! test-flags: -fallow-argument-mismatch -w
! test-ranks: 2
program storm
#ifdef WITH_F08
  use mpi_f08
#else
  use mpi
#endif
  use mpitest
  implicit none
  integer :: rank, ranks, step, received(1), sums(2), e

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call test_begin(rank, ranks)
  call test_storm_begin()
  step = 0
  do
    step = mod(step + 1, 1000000)
    call MPI_Sendrecv([step], 1, MPI_INTEGER, mod(rank + 1, ranks), 0, received, 1, MPI_INTEGER, &
                      MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
    call check(received(1) == step, 'a message')
    sums = [step, merge(1, 0, logical(test_storm_over()))]
    call MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
    call check(sums(1) == step*ranks, 'a sum in place')
    if (sums(2) == ranks) exit
  end do
  call MPI_Finalize(e)
  call test_end()
end program
