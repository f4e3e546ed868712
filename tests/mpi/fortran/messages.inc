! Requests, statuses and their sentinels, also on ranks that are checkpointed inside a binding.
module messages
  use world
  implicit none
  private
  public :: begin_messages, checkpoint_inside_calls, finish_messages
  integer, parameter :: many = 40
  HANDLE(MPI_Request) :: posted(many), persistent(2)
  integer, volatile :: received(many), outgoing, incoming
contains

  subroutine begin_messages()
    integer :: i
    do i = 1, many
      call MPI_Irecv(received(i), 1, MPI_INTEGER, previous, i, comm, posted(i), e)
    end do
    call MPI_Send_init(outgoing, 1, MPI_INTEGER, next, 100, comm, persistent(1), e)
    call MPI_Recv_init(incoming, 1, MPI_INTEGER, previous, 100, comm, persistent(2), e)
  end subroutine

  subroutine checkpoint_inside_calls()
    HANDLE(MPI_Request) :: requests(2)
    STATUSES(statuses, 2)
    integer, volatile :: values(2)
    integer :: field(6)

    values = 0
    select case (rank)
    case (0)
      call test_checkpoint()
      call MPI_Send([1, 2, 3], 3, MPI_INTEGER, 1, 200, comm, e)
      call MPI_Send([4], 1, MPI_INTEGER, 2, 201, comm, e)
      call MPI_Send([5], 1, MPI_INTEGER, 2, 202, comm, e)
    case (1)
      field = 0
      call test_pass()
      call MPI_Recv(field(1:6:2), 3, MPI_INTEGER, 0, 200, comm, MPI_STATUS_IGNORE, e)
      call check(all(field == [1, 0, 2, 0, 3, 0]), 'a blocked receive into a section')
    case (2)
      call MPI_Irecv(values(1), 1, MPI_INTEGER, 0, 201, comm, requests(1), e)
      call MPI_Irecv(values(2), 1, MPI_INTEGER, 0, 202, comm, requests(2), e)
      call test_pass()
      call MPI_Waitall(2, requests, statuses, e)
      call check(all(values == [4, 5]) .and. TAG_AT(statuses, 2) == 202, 'a blocked MPI_Waitall')
      call check(all(NUMBER(requests) == NUMBER(MPI_REQUEST_NULL)), 'completed requests are null')
    end select
  end subroutine

  subroutine deliver(tag)
    integer, intent(in) :: tag
    call MPI_Barrier(comm, e)
    call MPI_Send([10*tag], 1, MPI_INTEGER, next, tag, comm, e)
  end subroutine

  subroutine finish_messages()
    STATUS(status)
    STATUSES(statuses, many)
    integer :: i, found, indices(many), base
    logical :: done

    ! MPICH 4.0's mpi_f08 counts indices from 0.
    call deliver(3)
    call MPI_Waitany(3, posted, i, status, e)
    base = 3 - i
#ifndef WITH_F08
    call check(base == 0, 'indices count from 1')
#endif
    call check(base <= 1 .and. TAG(status) == 3 .and. posted(3) == MPI_REQUEST_NULL, 'MPI_Waitany')
    call MPI_Testany(3, posted, i, done, MPI_STATUS_IGNORE, e)
    call check(.not. done .and. i < 0, 'MPI_Testany with nothing complete')
    call deliver(2)
    do while (.not. done)
      call MPI_Testany(3, posted, i, done, status, e)
    end do
    call check(i + base == 2 .and. TAG(status) == 2, 'MPI_Testany')
    call deliver(5)
    call MPI_Waitsome(5, posted, found, indices, statuses, e)
    call check(found == 1 .and. indices(1) + base == 5 .and. TAG_AT(statuses, 1) == 5, 'MPI_Waitsome')
    call deliver(4)
    found = 0
    do while (found == 0)
      call MPI_Testsome(5, posted, found, indices, MPI_STATUSES_IGNORE, e)
    end do
    call check(found == 1 .and. indices(1) + base == 4 .and. posted(4) == MPI_REQUEST_NULL, 'MPI_Testsome')
    call MPI_Test(posted(1), done, status, e)
    call check(.not. done .and. posted(1) /= MPI_REQUEST_NULL, 'MPI_Test of an open request')
    call deliver(1)
    call MPI_Wait(posted(1), status, e)
    call MPI_Get_count(status, MPI_INTEGER, found, e)
    call check(found == 1 .and. TAG(status) == 1, 'MPI_Wait')
    do i = 6, many
      call MPI_Send([10*i], 1, MPI_INTEGER, next, i, comm, e)
    end do
    do while (.not. done)
      call MPI_Testall(many, posted, done, statuses, e)
    end do
    call check(TAG_AT(statuses, many) == many .and. all(received == [(10*i, i=1, many)]), 'MPI_Testall')

    do i = 1, 2
      outgoing = i + rank
      call MPI_Startall(2, persistent, e)
      call MPI_Waitall(2, persistent, MPI_STATUSES_IGNORE, e)
      call check(incoming == i + previous, 'persistent requests')
    end do
    call MPI_Request_free(persistent(1), e)
    call MPI_Request_free(persistent(2), e)
    call check(persistent(2) == MPI_REQUEST_NULL, 'MPI_Request_free')
#ifndef WITH_F08
    call check(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE(:, 1) == 0), 'sentinels are not written')
#endif
  end subroutine

end module
