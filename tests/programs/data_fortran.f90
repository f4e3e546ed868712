! The first launch saves a block array, and later ones restore it cyclically and check it.
program data_fortran
  use, intrinsic :: iso_fortran_env, only: int64
  use mpi
  use ckptpmpi_data
  implicit none
  integer(int64), parameter :: total = 1001
  type(ckpt_data) :: set
  double precision, allocatable, target :: u(:), expected(:)
  integer, target :: step = 0
  integer(int64) :: layout, at
  integer :: ierror, restored

  call MPI_Init(ierror)
  if (ckpt_data_open(MPI_COMM_WORLD, 'fortran  ', set) /= 0) error stop 'open'
  layout = merge(ckpt_block_cyclic(3), CKPT_BLOCK, ckpt_data_saved_count(set, 'u') == total)
  allocate (u(ckpt_data_local_count(set, total, layout)), source=0d0)
  expected = [(dble(ckpt_data_global_index(set, total, layout, at)), at=0, size(u) - 1)]
  if (ckpt_data_protect(set, 'u', u(::2), total, MPI_DOUBLE_PRECISION, layout) /= CKPT_DATA_ERR_ARGUMENT) error stop 'gaps'
  if (ckpt_data_protect(set, 'u', u, total, MPI_DOUBLE_PRECISION, layout) /= 0) error stop 'protect'
  if (ckpt_data_protect(set, 'step', step, 1_int64, MPI_INTEGER, CKPT_REPLICATED) /= 0) error stop 'scalar'
  if (ckpt_data_protect_block(set, 'spare', step, 1_int64, MPI_INTEGER) /= 0) error stop 'block'
  if (ckpt_data_unprotect(set, 'spare') /= 0) error stop 'unprotect'
  if (index(ckpt_data_strerror(ckpt_data_unprotect(set, 'spare')), 'CKPT_DATA_ERR_NAME') /= 1) error stop 'text'

  restored = ckpt_data_restore(set)
  if (restored == 0) u(:) = expected
  if (restored < 0 .or. any(u /= expected)) error stop 'restore'
  step = step + 1
  if (ckpt_data_set_agents(set, 1) /= 0) error stop 'agents'
  if (ckpt_data_probe_resize(set) /= 0) error stop 'probe'
  if (ckpt_data_commit(set) /= 0) error stop 'commit'
  if (ckpt_data_close(set) /= 0) error stop 'close'
  print '(a, i0)', 'launch ', step
  call MPI_Finalize(ierror)
end program
