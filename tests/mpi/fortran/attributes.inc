! Attributes with Fortran's procedures, and as the other language reads them.
module attributes
  use world
  implicit none
  private
  public :: begin_attributes, finish_attributes
  integer(aint), parameter :: wide = 2_aint**40
  integer(aint) :: increment = 5, deleted = 0
  integer :: counting, duplicated, of_type, of_c, narrow
  integer(c_int), target :: pointed_to = 0
  HANDLE(MPI_Datatype) :: pair

  ! support/for_fortran.c
  interface
    type(c_ptr) function test_attribute_in_c(comm, keyval) bind(c)
      import :: c_int, c_ptr
      integer(c_int), value :: comm, keyval
    end function
    integer(c_int) function test_new_attribute_in_c(comm, pointer) bind(c)
      import :: c_int, c_ptr
      integer(c_int), value :: comm
      type(c_ptr), value :: pointer
    end function
  end interface
contains

  subroutine add_state(old, keyval, state, in, out, keep, code)
    HANDLE(MPI_Comm) :: old
    integer :: keyval, code
    integer(aint) :: state, in, out
    logical :: keep
    call check(old == comm .and. keyval == counting, 'the arguments of a copy procedure')
    out = in + state
    keep = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(old, keyval, value, state, code)
    HANDLE(MPI_Comm) :: old
    integer :: keyval, code, members
    integer(aint) :: value, state
    call MPI_Comm_size(old, members, code)
    call check(members == ranks .and. keyval == counting .and. state == 5, 'the arguments of a delete procedure')
    deleted = value
  end subroutine

  subroutine begin_attributes()
    call MPI_Comm_create_keyval(add_state, note_deletion, counting, increment, e)
    call MPI_Comm_set_attr(comm, counting, wide, e)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, duplicated, increment, e)
    call MPI_Comm_set_attr(comm, duplicated, -3_aint, e)
    call MPI_Type_contiguous(2, MPI_INTEGER, pair, e)
    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, of_type, increment, e)
    call MPI_Type_set_attr(pair, of_type, wide + 1, e)
    of_c = test_new_attribute_in_c(NUMBER(comm), c_loc(pointed_to))
#ifndef WITH_F08
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, narrow, 0, e)
    call MPI_Attr_put(comm, narrow, -9, e)
#endif
  end subroutine

  integer(aint) function attribute(on, keyval)
    HANDLE(MPI_Comm), intent(in) :: on
    integer, intent(in) :: keyval
    logical :: found
    call MPI_Comm_get_attr(on, keyval, attribute, found, e)
    call check(found, 'an attribute is set')
  end function

  subroutine finish_attributes()
    HANDLE(MPI_Comm) :: copy
    HANDLE(MPI_Datatype) :: other
    integer(aint) :: value
    integer(aint), pointer :: wide_in_c
    integer(c_int), pointer :: narrow_in_c
    integer :: short
    logical :: found

    call MPI_Comm_dup(comm, copy, e)
    call check(attribute(copy, counting) == wide + 5, 'a copy procedure')
    call check(attribute(copy, duplicated) == -3, 'MPI_COMM_DUP_FN')
    call MPI_Comm_get_attr(copy, of_c, value, found, e)
    call check(.not. found, 'an attribute that is not copied')
    call check(attribute(comm, of_c) == transfer(c_loc(pointed_to), value), 'a pointer from C is its address')
    call c_f_pointer(test_attribute_in_c(NUMBER(comm), counting), wide_in_c)
    call check(wide_in_c == wide, 'C gets a pointer to an address-sized value')
#ifndef WITH_F08
    call MPI_Attr_get(copy, narrow, short, found, e)
    call check(found .and. short == -9, 'MPI_Attr_get')
    call c_f_pointer(test_attribute_in_c(NUMBER(comm), narrow), narrow_in_c)
    call check(narrow_in_c == -9, 'C gets a pointer to an integer')
#endif
    call MPI_Comm_free(copy, e)
    call check(deleted == wide + 5, 'a delete procedure')
    value = attribute(MPI_COMM_WORLD, MPI_TAG_UB)
    call check(value >= 32767 .and. value <= huge(0), 'MPI_TAG_UB')
    call check(attribute(MPI_COMM_WORLD, MPI_LASTUSEDCODE) >= MPI_ERR_LASTCODE, 'MPI_LASTUSEDCODE')

    call MPI_Type_dup(pair, other, e)
    call MPI_Type_get_attr(other, of_type, value, found, e)
    call check(found .and. value == wide + 1, 'an attribute of a datatype')
    call MPI_Type_delete_attr(other, of_type, e)
    call MPI_Type_get_attr(other, of_type, value, found, e)
    call check(.not. found, 'MPI_Type_delete_attr')
  end subroutine

end module
