! Reductions, error handlers and generalized requests, and handles that cross between the languages.
module callbacks
  use world
  implicit none
  private
  public :: begin_callbacks, finish_callbacks
  HANDLE(MPI_Op) :: concatenation
  HANDLE(MPI_Datatype) :: single
  HANDLE(MPI_Comm) :: guarded, from_c
  HANDLE(MPI_Request) :: generalized
  integer :: errors = 0, cancellations = 0, frees = 0
  integer(aint) :: request_state = 77

  ! support/for_fortran.c
  interface
    integer(c_int) function test_reversed_in_c() bind(c)
      import :: c_int
    end function
    integer(c_int) function test_reduce_in_c(value, type, op, comm) bind(c)
      import :: c_int
      integer(c_int), value :: value, type, op, comm
    end function
  end interface
contains

  ! Joins two numbers' digits, which is associative if none is 0.
  subroutine concatenate(in, inout, length, type)
#ifdef WITH_F08
    type(c_ptr), value :: in, inout
    integer, pointer :: left, right
#else
    integer :: in, inout
#endif
    integer :: length
    HANDLE(MPI_Datatype) :: type
    call check(length == 1 .and. type == single, 'the arguments of a reduction')
#ifdef WITH_F08
    call c_f_pointer(in, left)
    call c_f_pointer(inout, right)
    right = left*10**(1 + int(log10(real(right)))) + right
#else
    inout = in*10**(1 + int(log10(real(inout)))) + inout
#endif
  end subroutine

  subroutine count_error(culprit, code)
    HANDLE(MPI_Comm) :: culprit
    integer :: code, class, ignored
    call MPI_Error_class(code, class, ignored)
    call check(culprit == guarded .and. class == MPI_ERR_RANK, 'the arguments of an error handler')
    errors = errors + 1
  end subroutine

  subroutine query(state, status, code)
    integer(aint) :: state
    STATUS(status)
    integer :: code
    call MPI_Status_set_cancelled(status, .false., code)
    call MPI_Status_set_elements(status, MPI_INTEGER, int(state), code)
  end subroutine

  subroutine note_free(state, code)
    integer(aint) :: state
    integer :: code
    if (state == 77) frees = frees + 1
    code = MPI_SUCCESS
  end subroutine

  subroutine note_cancel(state, complete, code)
    integer(aint) :: state
    logical :: complete
    integer :: code
    if (state == 77 .and. .not. complete) cancellations = cancellations + 1
    code = MPI_SUCCESS
  end subroutine

  subroutine begin_callbacks()
    HANDLE(MPI_Errhandler) :: handler

    call MPI_Op_create(concatenate, .false., concatenation, e)
    call MPI_Type_contiguous(1, MPI_INTEGER, single, e)
    call MPI_Type_commit(single, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, guarded, e)
    call MPI_Comm_create_errhandler(count_error, handler, e)
    call MPI_Comm_set_errhandler(guarded, handler, e)
    call MPI_Errhandler_free(handler, e)
    call MPI_Grequest_start(query, note_free, note_cancel, request_state, generalized, e)
    NUMBER(from_c) = test_reversed_in_c()
  end subroutine

  subroutine finish_callbacks()
    STATUS(status)
    integer :: digits(1), count

    call MPI_Allreduce([rank + 1], digits, 1, single, concatenation, from_c, e)
    call check(digits(1) == 321, 'a reduction over a communicator from C')
    count = test_reduce_in_c(rank + 1, NUMBER(single), NUMBER(concatenation), NUMBER(comm))
    call check(count == 123, 'a Fortran reduction that C calls')
    call MPI_Op_free(concatenation, e)

    call MPI_Send(digits, 1, MPI_INTEGER, ranks, 0, guarded, e)
    ! Plain MPICH 5 returns success after a handler.
    if (.not. test_is_plain_mpich_5()) call check(e /= MPI_SUCCESS, 'the code of a call that had an error')
    call check(errors == 1, 'an error handler')

    call MPI_Cancel(generalized, e)
    call MPI_Grequest_complete(generalized, e)
    call MPI_Wait(generalized, status, e)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    call check(count == 77 .and. cancellations == 1 .and. frees == 1, 'a generalized request')
  end subroutine

end module
