! The optional API of ckptpmpi, for Fortran. ckptpmpi.h describes each call.
!
! A compiled module suits one compiler only, so compile this file with the program.
module ckptpmpi
  use, intrinsic :: iso_c_binding, only: c_char, c_f_pointer, c_int, c_ptr, c_size_t
  implicit none
  private

  public :: ckpt_checkpoint, ckpt_section_begin, ckpt_section_end, ckpt_hook, ckpt_add_hook, ckpt_remove_hook
  public :: ckpt_exclude_memory, ckpt_include_memory, ckpt_strerror

  integer(c_int), parameter, public :: CKPT_CONTINUED = 0, CKPT_RESTARTED = 1
  integer(c_int), parameter, public :: CKPT_ERR_DISABLED = -1, CKPT_ERR_STATE = -2, CKPT_ERR_FAILED = -3
  integer(c_int), parameter, public :: CKPT_ERR_BEHIND = -4, CKPT_ERR_ARGUMENT = -5
  integer(c_int), parameter, public :: CKPT_BEFORE_CHECKPOINT = 0, CKPT_AFTER_CONTINUE = 1, CKPT_AFTER_RESTART = 2

  abstract interface
    subroutine ckpt_hook(argument) bind(c)
      import :: c_ptr
      type(c_ptr), value :: argument
    end subroutine
  end interface

  interface
    integer(c_int) function ckpt_checkpoint() bind(c)
      import :: c_int
    end function
    integer(c_int) function ckpt_section_begin() bind(c)
      import :: c_int
    end function
    integer(c_int) function ckpt_section_end() bind(c)
      import :: c_int
    end function

    integer(c_int) function ckpt_add_hook(event, hook, argument) bind(c)
      import :: c_int, c_ptr, ckpt_hook
      integer(c_int), value :: event
      procedure(ckpt_hook) :: hook
      type(c_ptr), value :: argument
    end function
    integer(c_int) function ckpt_remove_hook(event, hook, argument) bind(c)
      import :: c_int, c_ptr, ckpt_hook
      integer(c_int), value :: event
      procedure(ckpt_hook) :: hook
      type(c_ptr), value :: argument
    end function

    ! `start` is c_loc of a contiguous array, and `size` is in bytes.
    integer(c_int) function ckpt_exclude_memory(start, size) bind(c)
      import :: c_int, c_ptr, c_size_t
      type(c_ptr), value :: start
      integer(c_size_t), value :: size
    end function
    integer(c_int) function ckpt_include_memory(start, size) bind(c)
      import :: c_int, c_ptr, c_size_t
      type(c_ptr), value :: start
      integer(c_size_t), value :: size
    end function

    type(c_ptr) function c_strerror(result) bind(c, name="ckpt_strerror")
      import :: c_int, c_ptr
      integer(c_int), value :: result
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import :: c_ptr, c_size_t
      type(c_ptr), value :: text
    end function
  end interface

contains

  function ckpt_strerror(result) result(sentence)
    integer(c_int), intent(in) :: result
    character(:), allocatable :: sentence
    character(kind=c_char), pointer :: letters(:)
    type(c_ptr) :: text

    text = c_strerror(result)
    call c_f_pointer(text, letters, [c_strlen(text)])
    allocate (character(size(letters)) :: sentence)
    sentence = transfer(letters, sentence)
  end function

end module
