! mpitest.h for Fortran programs, which start and end MPI by themselves.
module mpitest
  use, intrinsic :: iso_c_binding, only: c_bool, c_int
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private :: c_bool, c_int, error_unit

  interface
    subroutine test_begin(rank, size) bind(c)
      import :: c_int
      integer(c_int), value :: rank, size
    end subroutine
    subroutine test_end() bind(c)
    end subroutine
    subroutine test_checkpoint() bind(c)
    end subroutine
    subroutine test_pass() bind(c)
    end subroutine
    subroutine test_meet() bind(c)
    end subroutine
    subroutine test_save() bind(c)
    end subroutine
    subroutine test_crash() bind(c)
    end subroutine
    subroutine test_storm_begin() bind(c)
    end subroutine
    logical(c_bool) function test_storm_over() bind(c)
      import :: c_bool
    end function
    logical(c_bool) function test_is_plain_mpich_5() bind(c)
      import :: c_bool
    end function
  end interface

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(2a)') 'FAILED: ', what
    error stop 1
  end subroutine

end module
