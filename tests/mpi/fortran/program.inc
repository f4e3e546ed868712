! One program for the three bindings. Each part sets things up before the checkpoint and examines them after.
#ifdef WITH_F08
#define HANDLE(kind) type(kind)
#define NUMBER(handle) handle%MPI_VAL
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, count) type(MPI_Status) :: name(count)
#define TAG(status) status%MPI_TAG
#define TAG_AT(statuses, i) statuses(i)%MPI_TAG
#else
#define HANDLE(kind) integer
#define NUMBER(handle) handle
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#define TAG(status) status(MPI_TAG)
#define TAG_AT(statuses, i) statuses(MPI_TAG, i)
#endif

module world
  use, intrinsic :: iso_c_binding
  use mpitest
#if defined(WITH_F08)
  use mpi_f08
#elif defined(WITH_MODULE)
  use mpi
#endif
  implicit none
#ifdef WITH_MPIF_H
  include 'mpif.h'
#endif
  integer, parameter :: aint = MPI_ADDRESS_KIND, ranks = 3
  integer :: rank, next, previous, e
  HANDLE(MPI_Comm) :: comm
end module

#include "messages.inc"
#include "collectives.inc"
#include "attributes.inc"
#include "callbacks.inc"
#include "windows_and_files.inc"

program bindings
  use world
  use messages
  use collectives
  use attributes
  use callbacks
  use windows_and_files
  implicit none
  integer :: provided

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
  call check(e == MPI_SUCCESS .and. provided >= MPI_THREAD_FUNNELED, 'MPI_Init_thread')
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, e)
  call MPI_Comm_rank(comm, rank, e)
  call test_begin(rank, ranks)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)

  call begin_messages()
  call begin_collectives()
  call begin_attributes()
  call begin_callbacks()
  call begin_windows_and_files()
  call checkpoint_inside_calls()
  call finish_messages()
  call finish_collectives()
  call finish_attributes()
  call finish_callbacks()
  call finish_windows_and_files()

  call MPI_Comm_free(comm, e)
  call MPI_Finalize(e)
  call test_end()
end program
