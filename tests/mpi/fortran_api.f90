! The module ckptpmpi: a checkpoint from Fortran, with hooks, a section and excluded memory.
! test-modes: continue restart cross
! test-ranks: 2
module hooks
  use, intrinsic :: iso_c_binding
  implicit none
contains
  subroutine count_call(argument) bind(c)
    type(c_ptr), value :: argument
    integer, pointer :: calls
    call c_f_pointer(argument, calls)
    calls = calls + 1
  end subroutine
end module

program api
  use ckptpmpi
  use hooks
  use mpi_f08
  use mpitest
  implicit none
  integer, target, volatile :: before = 0, continued = 0, restarted = 0
  integer, allocatable, target, volatile :: scratch(:)
  integer(c_size_t) :: bytes
  integer :: rank, ranks

  call check(ckpt_checkpoint() == CKPT_ERR_STATE, 'a checkpoint before MPI_Init')
  call check(len(ckpt_strerror(CKPT_ERR_STATE)) > 10, 'a sentence')
  call check(index(ckpt_strerror(CKPT_ERR_DISABLED), 'CKPT_DIR') > 0, 'the right sentence')
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call test_begin(rank, ranks)

  call check(ckpt_section_begin() == 0, 'section begin')
  call check(ckpt_checkpoint() == CKPT_ERR_STATE, 'a checkpoint in a section')
  call check(ckpt_section_end() == 0, 'section end')

  call check(ckpt_add_hook(CKPT_BEFORE_CHECKPOINT, count_call, c_loc(before)) == 0, 'add hook')
  call check(ckpt_add_hook(CKPT_AFTER_CONTINUE, count_call, c_loc(continued)) == 0, 'add hook')
  call check(ckpt_add_hook(CKPT_AFTER_RESTART, count_call, c_loc(restarted)) == 0, 'add hook')
  allocate (scratch(100000), source=7)
  bytes = c_sizeof(scratch(1))*size(scratch)
  call check(ckpt_exclude_memory(c_loc(scratch), bytes) == 0, 'exclude')
  call test_checkpoint()
  call check(before == 1 .and. continued + restarted == 1, 'hooks ran')
  call check(scratch(50000) == 7*continued, 'excluded memory is zero after a restart, and only then')
  call check(ckpt_include_memory(c_loc(scratch), bytes) == 0, 'include')

  call check(ckpt_remove_hook(CKPT_BEFORE_CHECKPOINT, count_call, c_loc(before)) == 0, 'remove hook')
  call MPI_Barrier(MPI_COMM_WORLD)
  if (rank == 0) call check(ckpt_checkpoint() == CKPT_CONTINUED, 'checkpoint')
  call MPI_Barrier(MPI_COMM_WORLD)
  call check(before == 1 .and. continued + restarted == 2, 'a removed hook does not run')
  call MPI_Finalize()
  call test_end()
end program
