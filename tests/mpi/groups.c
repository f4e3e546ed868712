/* Groups made in every way keep their members, and outlive the communicator that they came from.
 * test-ranks: 5 */
#include "mpitest.h"

enum { kReversed, kIncluded, kExcluded, kRange, kRangeExcluded, kUnion, kIntersection, kDifference, kGroups };

/* World ranks, ended by -1. */
static const int kMembers[kGroups][6] = {
    {4, 3, 2, 1, 0, -1}, {1, 4, 3, -1},       {3, 2, 0, -1}, {4, 2, 0, -1},
    {3, 1, -1},          {1, 4, 3, 2, 0, -1}, {3, -1},       {1, 4, -1},
};

static void check_members(MPI_Group group, const int* members) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  int size = -1;
  int rank = -1;
  MPI_Group_size(group, &size);
  MPI_Group_rank(group, &rank);
  CHECK_EQ(members[size], -1);
  int in_world[5];
  MPI_Group_translate_ranks(group, size, (int[]){0, 1, 2, 3, 4}, world, in_world);
  for (int i = 0; i < size; ++i) {
    CHECK_EQ(in_world[i], members[i]);
    CHECK_EQ(rank == i, members[i] == world_rank);
  }
  MPI_Group_free(&world);
}

int main(void) {
  test_init();
  MPI_Group g[kGroups];
  MPI_Comm reversed = test_reversed_world();
  MPI_Comm_group(reversed, &g[kReversed]);
  MPI_Comm_free(&reversed);
  int range[1][3] = {{0, 4, 2}};
  MPI_Group_incl(g[kReversed], 3, (int[]){3, 0, 1}, &g[kIncluded]);
  MPI_Group_excl(g[kReversed], 2, (int[]){3, 0}, &g[kExcluded]);
  MPI_Group_range_incl(g[kReversed], 1, range, &g[kRange]);
  MPI_Group_range_excl(g[kReversed], 1, range, &g[kRangeExcluded]);
  MPI_Group_union(g[kIncluded], g[kExcluded], &g[kUnion]);
  MPI_Group_intersection(g[kIncluded], g[kExcluded], &g[kIntersection]);
  MPI_Group_difference(g[kIncluded], g[kExcluded], &g[kDifference]);
  MPI_Group empty = MPI_GROUP_NULL;
  MPI_Group_intersection(g[kRange], g[kRangeExcluded], &empty);
  const MPI_Fint in_fortran = MPI_Group_c2f(g[kUnion]);

  test_checkpoint();
  int relation = MPI_UNEQUAL;
  MPI_Group_compare(MPI_Group_f2c(in_fortran), g[kReversed], &relation);
  CHECK_EQ(relation, MPI_SIMILAR);
  MPI_Group_compare(empty, MPI_GROUP_EMPTY, &relation);
  CHECK_EQ(relation, MPI_IDENT);
  for (int i = 0; i < kGroups; ++i) {
    check_members(g[i], kMembers[i]);
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_create(MPI_COMM_WORLD, g[i], &comm);
    MPI_Group_free(&g[i]);
    CHECK(g[i] == MPI_GROUP_NULL);
    if (comm == MPI_COMM_NULL) continue;
    test_exercise(comm);
    MPI_Comm_free(&comm);
  }
  return test_finalize();
}
