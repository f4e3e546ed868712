! Calls that the library replaces reach it under names that it does not export.
! test-flags: -fno-underscoring
! test-ranks: 2
! test-modes: restart
program no_underscore
  use mpitest
  implicit none
  include 'mpif.h'
  integer :: rank, ranks, copy, request, sum, e, status(MPI_STATUS_SIZE)
  integer(kind=MPI_ADDRESS_KIND) :: highest_tag
  logical :: found

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  call test_begin(rank, ranks)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
  call MPI_Iallreduce(ranks, sum, 1, MPI_INTEGER, MPI_SUM, copy, request, e)
  call test_checkpoint()
  call MPI_Wait(request, status, e)
  call check(sum == ranks*ranks, 'the sum')
  call MPI_Comm_get_attr(copy, MPI_TAG_UB, highest_tag, found, e)
  call check(found .and. highest_tag >= 32767, 'an attribute')
  call MPI_Finalize(e)
  call test_end()
end program
