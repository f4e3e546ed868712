! <ckptpmpi/data.h> for Fortran: the same functions, with the same results. Compile this file with the program.
!
! Communicators and types are integer handles: with mpi_f08, pass comm%MPI_VAL. Counts and indexes are
! integer(int64), and indexes start at 0. A buffer must be contiguous and have the TARGET attribute.
module ckptpmpi_data
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: ckpt_data_open, ckpt_data_local_count, ckpt_data_global_index, ckpt_data_protect, &
            ckpt_data_protect_block, ckpt_data_unprotect, ckpt_data_saved_count, ckpt_data_restore, &
            ckpt_data_commit, ckpt_data_wait, ckpt_data_probe_resize, ckpt_data_agents, ckpt_data_probe_agents, &
            ckpt_data_set_agents, ckpt_data_close, ckpt_data_strerror, ckpt_block_cyclic

  integer, parameter, public :: CKPT_DATA_ERR_ARGUMENT = -20, CKPT_DATA_ERR_NAME = -21, &
                                CKPT_DATA_ERR_DUPLICATE = -22, CKPT_DATA_ERR_TYPE = -23, CKPT_DATA_ERR_COUNT = -24, &
                                CKPT_DATA_ERR_DISAGREE = -25, CKPT_DATA_ERR_DAMAGED = -26, &
                                CKPT_DATA_ERR_STORAGE = -27, CKPT_DATA_ERR_MEMORY = -28, &
                                CKPT_DATA_ERR_UNRESTORED = -29, CKPT_EXIT_STOPPED = 75
  integer(c_int64_t), parameter, public :: CKPT_BLOCK = -1, CKPT_REPLICATED = -2, CKPT_CYCLIC = 1

  ! Passed by value, it is the C pointer.
  type, bind(c), public :: ckpt_data
    type(c_ptr) :: handle = c_null_ptr
  end type

  abstract interface
    integer(c_int) function call_on_set(set) bind(c)
      import
      type(ckpt_data), value :: set
    end function
  end interface
  procedure(call_on_set), bind(c, name='ckpt_data_restore') :: ckpt_data_restore
  procedure(call_on_set), bind(c, name='ckpt_data_commit') :: ckpt_data_commit
  procedure(call_on_set), bind(c, name='ckpt_data_wait') :: ckpt_data_wait
  procedure(call_on_set), bind(c, name='ckpt_data_probe_resize') :: ckpt_data_probe_resize
  procedure(call_on_set), bind(c, name='ckpt_data_agents') :: ckpt_data_agents
  procedure(call_on_set), bind(c, name='ckpt_data_probe_agents') :: ckpt_data_probe_agents
  procedure(call_on_set), bind(c, name='ckpt_data_close') :: ckpt_data_close

  interface
    integer(c_int) function ckpt_data_set_agents(set, agents) bind(c)
      import
      type(ckpt_data), value :: set
      integer(c_int), value :: agents
    end function

    integer(c_int64_t) function ckpt_data_local_count(set, global_count, layout) bind(c)
      import
      type(ckpt_data), value :: set
      integer(c_int64_t), value :: global_count, layout
    end function

    integer(c_int64_t) function ckpt_data_global_index(set, global_count, layout, local_index) bind(c)
      import
      type(ckpt_data), value :: set
      integer(c_int64_t), value :: global_count, layout, local_index
    end function

    integer(c_int) function c_open(comm, name, set) bind(c, name='ckpt_data_open_f')
      import
      integer(c_int), value :: comm
      character(kind=c_char), intent(in) :: name(*)
      type(ckpt_data), intent(out) :: set
    end function

    integer(c_int) function c_protect(set, name, buffer, count, datatype, layout) bind(c, name='ckpt_data_protect_f')
      import
      type(ckpt_data), value :: set
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: buffer
      integer(c_int64_t), value :: count, layout
      integer(c_int), value :: datatype
    end function

    integer(c_int) function c_protect_block(set, name, buffer, count, datatype) &
        bind(c, name='ckpt_data_protect_block_f')
      import
      type(ckpt_data), value :: set
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: buffer
      integer(c_int64_t), value :: count
      integer(c_int), value :: datatype
    end function

    integer(c_int) function c_unprotect(set, name) bind(c, name='ckpt_data_unprotect')
      import
      type(ckpt_data), value :: set
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int64_t) function c_saved_count(set, name) bind(c, name='ckpt_data_saved_count')
      import
      type(ckpt_data), value :: set
      character(kind=c_char), intent(in) :: name(*)
    end function

    type(c_ptr) function c_strerror(result) bind(c, name='ckpt_data_strerror')
      import
      integer(c_int), value :: result
    end function

    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  pure integer(c_int64_t) function ckpt_block_cyclic(length)
    integer, intent(in) :: length
    ckpt_block_cyclic = max(length, 0)
  end function

  integer function ckpt_data_open(comm, name, set)
    integer, intent(in) :: comm
    character(*), intent(in) :: name
    type(ckpt_data), intent(out) :: set
    ckpt_data_open = c_open(comm, trim(name)//c_null_char, set)
  end function

  ! Null for a section with gaps, which the library then refuses on every rank.
  type(c_ptr) function address_of(buffer)
    type(*), dimension(..), target :: buffer
    address_of = c_null_ptr
    if (size(buffer, kind=c_int64_t) > 0 .and. is_contiguous(buffer)) address_of = c_loc(buffer)
  end function

  integer function ckpt_data_protect(set, name, buffer, global_count, datatype, layout)
    type(ckpt_data), intent(in) :: set
    character(*), intent(in) :: name
    type(*), dimension(..), target :: buffer
    integer(c_int64_t), intent(in) :: global_count, layout
    integer, intent(in) :: datatype
    ckpt_data_protect = c_protect(set, trim(name)//c_null_char, address_of(buffer), global_count, datatype, layout)
  end function

  integer function ckpt_data_protect_block(set, name, buffer, local_count, datatype)
    type(ckpt_data), intent(in) :: set
    character(*), intent(in) :: name
    type(*), dimension(..), target :: buffer
    integer(c_int64_t), intent(in) :: local_count
    integer, intent(in) :: datatype
    ckpt_data_protect_block = c_protect_block(set, trim(name)//c_null_char, address_of(buffer), local_count, datatype)
  end function

  integer function ckpt_data_unprotect(set, name)
    type(ckpt_data), intent(in) :: set
    character(*), intent(in) :: name
    ckpt_data_unprotect = c_unprotect(set, trim(name)//c_null_char)
  end function

  integer(c_int64_t) function ckpt_data_saved_count(set, name)
    type(ckpt_data), intent(in) :: set
    character(*), intent(in) :: name
    ckpt_data_saved_count = c_saved_count(set, trim(name)//c_null_char)
  end function

  function ckpt_data_strerror(result) result(text)
    integer, intent(in) :: result
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(c_strerror(result), letters, [c_strlen(c_strerror(result))])
    text = transfer(letters, repeat(' ', size(letters)))
  end function

end module
