! A window and a file, with their attributes and error handlers.
module windows_and_files
  use world
  implicit none
  private
  public :: begin_windows_and_files, finish_windows_and_files
  HANDLE(MPI_Win) :: win
  HANDLE(MPI_File) :: file
  integer, volatile :: exposed(4) = 0
  integer :: keyval, errors = 0
  integer(aint) :: state = 0, deleted = 0
contains

  subroutine note_deletion(old, key, value, extra, code)
    HANDLE(MPI_Win) :: old
    integer :: key, code
    integer(aint) :: value, extra
    if (key == keyval .and. extra == 0) deleted = value
    code = MPI_SUCCESS
  end subroutine

  subroutine window_error(culprit, code)
    HANDLE(MPI_Win) :: culprit
    integer :: code
    if (culprit == win .and. code == MPI_ERR_OTHER) errors = errors + 1
  end subroutine

  subroutine file_error(culprit, code)
    HANDLE(MPI_File) :: culprit
    integer :: code
    if (code == MPI_ERR_OTHER) errors = errors + 10
  end subroutine

  subroutine begin_windows_and_files()
    HANDLE(MPI_Errhandler) :: handler

    call MPI_Win_create(exposed, 16_aint, 4, MPI_INFO_NULL, comm, win, e)
    call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, keyval, state, e)
    call MPI_Win_set_attr(win, keyval, 2_aint**35, e)
    call MPI_Win_create_errhandler(window_error, handler, e)
    call MPI_Win_set_errhandler(win, handler, e)
    call MPI_File_open(comm, 'numbers', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_create_errhandler(file_error, handler, e)
    call MPI_File_set_errhandler(file, handler, e)
    call MPI_File_set_view(file, int(4*rank, MPI_OFFSET_KIND), MPI_INTEGER, MPI_INTEGER, 'native', MPI_INFO_NULL, e)
    call MPI_File_write(file, [rank + 60], 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
  end subroutine

  integer(aint) function attribute(key)
    integer, intent(in) :: key
    logical :: found
    call MPI_Win_get_attr(win, key, attribute, found, e)
    call check(found, 'an attribute of a window is set')
  end function

  subroutine finish_windows_and_files()
    integer(aint) :: base
    integer :: numbers(1)

    call MPI_Get_address(exposed, base, e)
    call check(attribute(MPI_WIN_BASE) == base, 'MPI_WIN_BASE')
    call check(attribute(MPI_WIN_SIZE) == 16, 'MPI_WIN_SIZE')
    call check(attribute(MPI_WIN_DISP_UNIT) == 4, 'MPI_WIN_DISP_UNIT')
    call check(attribute(keyval) == 2_aint**35, 'an attribute of a window')
    call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, numbers, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(numbers, 1, MPI_INTEGER, next, 2_aint, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    call check(all(exposed == [0, 0, previous + 60, 0]), 'a number from the file, put into the window')

    call MPI_Win_call_errhandler(win, MPI_ERR_OTHER, e)
    call MPI_File_call_errhandler(file, MPI_ERR_OTHER, e)
    call check(errors == 11, 'the error handlers of a window and a file')
    call MPI_File_close(file, e)
    call MPI_Win_free(win, e)
    call check(deleted == 2_aint**35, 'the delete procedure of a window')
  end subroutine

end module
