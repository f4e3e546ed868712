/* Communicators made in every way keep their members, their order and their separate traffic, although their
 * parents are gone and several have the same members.
 * test-ranks: 5 1 */
#include "mpitest.h"

enum { kMost = 16 };

typedef struct {
  MPI_Comm comm;
  int size, rank;
  int members[8];
  MPI_Request send;
  int number;
} known;

static known all[kMost];
static int made;

static void describe(MPI_Comm comm, known* k) {
  *k = (known){.comm = comm};
  if (comm == MPI_COMM_NULL) return;
  MPI_Comm_rank(comm, &k->rank);
  MPI_Comm_size(comm, &k->size);
  MPI_Allgather(&world_rank, 1, MPI_INT, k->members, 1, MPI_INT, comm);
}

static MPI_Comm* next(void) { return &all[made++].comm; }

static void make_all(void) {
  MPI_Comm parent = test_reversed_world();
  MPI_Comm_dup(MPI_COMM_WORLD, next());
  MPI_Comm_dup(MPI_COMM_WORLD, next());
  MPI_Comm_dup(MPI_COMM_SELF, next());
  MPI_Comm_dup_with_info(parent, MPI_INFO_NULL, next());
  MPI_Comm_split(parent, world_rank % 2, 0, next());
  MPI_Comm_split(parent, world_rank % 2, 0, next());
  MPI_Comm_split(parent, world_rank == 1 ? MPI_UNDEFINED : 0, world_rank * 2 % 5, next());
  MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, next());
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(parent, next(), &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);

  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group evens = MPI_GROUP_NULL;
  int range[1][3] = {{world_size - 1, 0, -2}};
  MPI_Comm_group(parent, &group);
  MPI_Group_range_incl(group, 1, range, &evens);
  MPI_Comm_create(parent, evens, next());
  for (int i = 0; i < 2; ++i) {
    MPI_Comm* comm = next();
    *comm = MPI_COMM_NULL;
    if (world_rank % 2 == 0) MPI_Comm_create_group(parent, evens, 7, comm);
  }
  MPI_Group_free(&evens);
  MPI_Group_free(&group);
  MPI_Comm_free(&parent);
}

static void check_and_free(known* k) {
  known now;
  describe(k->comm, &now);
  CHECK(now.rank == k->rank && now.size == k->size);
  for (int i = 0; i < k->size; ++i) CHECK_EQ(now.members[i], k->members[i]);
  int number = -1;
  MPI_Status status;
  MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 0, k->comm, &status);
  CHECK_EQ(number, k->number);
  CHECK_STATUS(&status, (k->rank + k->size - 1) % k->size, 0, MPI_INT, 1);
  MPI_Wait(&k->send, MPI_STATUS_IGNORE);

  MPI_Comm child = MPI_COMM_NULL;
  MPI_Comm_dup(k->comm, &child);
  int relation = MPI_UNEQUAL;
  MPI_Comm_compare(child, k->comm, &relation);
  CHECK_EQ(relation, MPI_CONGRUENT);
  MPI_Comm_compare(k->comm, MPI_Comm_f2c(MPI_Comm_c2f(k->comm)), &relation);
  CHECK_EQ(relation, MPI_IDENT);
  MPI_Comm_free(&k->comm);
  CHECK(k->comm == MPI_COMM_NULL);
  test_exercise(child);
  MPI_Comm_free(&child);
}

int main(void) {
  test_init();
  make_all();
  for (int i = 0; i < made; ++i) {
    known* k = &all[i];
    describe(k->comm, k);
    k->number = i;
    if (k->comm != MPI_COMM_NULL)
      MPI_Isend(&k->number, 1, MPI_INT, (k->rank + 1) % k->size, 0, k->comm, &k->send);
  }
  test_checkpoint();
  test_checkpoint();
  for (int i = made - 1; i >= 0; --i) {
    if (all[i].comm != MPI_COMM_NULL) check_and_free(&all[i]);
  }
  return test_finalize();
}
