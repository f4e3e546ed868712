! MPI_IN_PLACE and MPI_BOTTOM, arrays of datatypes, groups and info objects.
module collectives
  use world
  implicit none
  private
  public :: begin_collectives, finish_collectives
  HANDLE(MPI_Datatype) :: single, absolute, types(ranks)
  HANDLE(MPI_Request) :: started(2)
  HANDLE(MPI_Group) :: everyone, ends
  HANDLE(MPI_Info) :: info
  integer :: ones(ranks) = 1, places(ranks) = [0, 1, 2], offsets(ranks) = [0, 4, 8]
  integer, volatile :: addressed, sent(ranks), exchanged(ranks), gathered(ranks)
contains

  subroutine begin_collectives()
    integer(aint) :: address(1)

    call MPI_Type_contiguous(1, MPI_INTEGER, single, e)
    call MPI_Type_commit(single, e)
    call MPI_Get_address(addressed, address(1), e)
    call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], absolute, e)
    call MPI_Type_commit(absolute, e)
    types = [single, MPI_INTEGER, single]
    sent = 10*rank + places
    gathered(rank + 1) = 7*rank
    call MPI_Ialltoallv(sent, ones, places, single, exchanged, ones, places, single, comm, started(1), e)
    call MPI_Iallgatherv(MPI_IN_PLACE, 0, single, gathered, ones, places, single, comm, started(2), e)
    call MPI_Comm_group(comm, everyone, e)
    call MPI_Group_incl(everyone, 2, [2, 0], ends, e)
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, ' colour ', 'deep blue', e)
  end subroutine

  subroutine finish_collectives()
    HANDLE(MPI_Datatype) :: matched
    integer :: values(ranks), bytes

    call MPI_Waitall(2, started, MPI_STATUSES_IGNORE, e)
    call check(all(exchanged == 10*places + rank), 'MPI_Ialltoallv')
    call check(all(gathered == 7*places), 'MPI_Iallgatherv in place')
    values = rank
    call MPI_Allreduce(MPI_IN_PLACE, values, ranks, MPI_INTEGER, MPI_SUM, comm, e)
    call check(all(values == 3), 'MPI_Allreduce in place')
    values = sent
    call MPI_Alltoallw(MPI_IN_PLACE, ones, offsets, types, values, ones, offsets, types, comm, e)
    call check(all(values == exchanged), 'MPI_Alltoallw in place')
    addressed = 40 + rank
    call MPI_Allgatherv(MPI_BOTTOM, 1, absolute, values, ones, places, single, comm, e)
    call check(all(values == 40 + places), 'MPI_BOTTOM')
    call MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, matched, e)
    call MPI_Type_size(matched, bytes, e)
    call check(bytes == 8, 'MPI_Type_match_size')
    call check_neighbours()
    call check_groups()
    call check_info()
  end subroutine

  subroutine check_neighbours()
    HANDLE(MPI_Comm) :: ring
    integer :: values(1)

    call MPI_Dist_graph_create_adjacent(comm, 1, [previous], MPI_UNWEIGHTED, 1, [next], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., ring, e)
    call MPI_Neighbor_alltoallv([rank], ones, places, single, values, ones, places, single, ring, e)
    call check(values(1) == previous, 'MPI_Neighbor_alltoallv')
    call MPI_Comm_free(ring, e)
  end subroutine

  subroutine check_groups()
    HANDLE(MPI_Group) :: made(6)
    integer :: i, sizes(6), range(3, 1)

    range(:, 1) = [0, 1, 1]
    call MPI_Group_difference(everyone, ends, made(1), e)
    call MPI_Group_intersection(everyone, ends, made(2), e)
    call MPI_Group_union(made(1), ends, made(3), e)
    call MPI_Group_excl(ends, 2, [0, 1], made(4), e)
    call MPI_Group_range_incl(everyone, 1, range, made(5), e)
    call MPI_Group_range_excl(everyone, 1, range, made(6), e)
    do i = 1, 6
      call MPI_Group_size(made(i), sizes(i), e)
    end do
    call check(all(sizes == [1, 2, 3, 0, 2, 1]), 'groups')
  end subroutine

  subroutine check_info()
    character(MPI_MAX_INFO_KEY) :: key
    character(12) :: text
    logical :: found

    call MPI_Info_get_nthkey(info, 0, key, e)
    call MPI_Info_get(info, key, len(text), text, found, e)
    call check(key == 'colour' .and. found .and. text == 'deep blue', 'an info value')
    call MPI_Info_get(info, 'shape', len(text), text, found, e)
    call check(.not. found, 'a missing info key')
  end subroutine

end module
