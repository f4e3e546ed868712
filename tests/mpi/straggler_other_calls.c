/* Rank 0 makes no MPI call while its peers make communicators and windows, write to a file together, or are
 * inside collectives whose input is hard to keep.
 * test-ranks: 5 */
#include <stdlib.h>

#include "mpitest.h"

enum { kPeers = 4 };

typedef struct {
  MPI_Comm comm; /* rank 0, then the peer */
  int peer;
  MPI_Win win;
  _Alignas(64) int exposed; /* plain MPICH 4.0 misplaces a window that is not aligned */
  MPI_File file;
} pair;

static void use_and_free(MPI_Comm made) {
  test_exercise(made);
  MPI_Comm_free(&made);
}

static void split(pair* with) {
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm_split(with->comm, 0, 0, &made);
  use_and_free(made);
}

static void duplicate(pair* with) {
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm_dup(with->comm, &made);
  use_and_free(made);
}

static void create_group(pair* with) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm_group(with->comm, &group);
  MPI_Comm_create_group(with->comm, group, 7, &made);
  MPI_Group_free(&group);
  use_and_free(made);
}

static void create_window(pair* with) {
  int* memory = NULL;
  MPI_Win win = MPI_WIN_NULL;
  MPI_Win_allocate(64, 1, MPI_INFO_NULL, with->comm, &memory, &win);
  MPI_Win_free(&win);
}

static void fence(pair* with) {
  if (world_rank == 0) MPI_Put(&with->peer, 1, MPI_INT, 1, 0, 1, MPI_INT, with->win);
  MPI_Win_fence(0, with->win);
  CHECK(world_rank == 0 || with->exposed == with->peer);
}

static void free_window(pair* with) { MPI_Win_free(&with->win); }

static void write_together(pair* with) {
  int both[2] = {-1, -1};
  MPI_File_write_at_all(with->file, world_rank == 0 ? 0 : sizeof(int), &world_rank, 1, MPI_INT,
                        MPI_STATUS_IGNORE);
  MPI_File_sync(with->file);
  MPI_Barrier(with->comm);
  MPI_File_sync(with->file);
  MPI_File_read_at(with->file, 0, both, 2, MPI_INT, MPI_STATUS_IGNORE);
  CHECK(both[0] == 0 && both[1] == with->peer);
}

static void close_file(pair* with) { MPI_File_close(&with->file); }

static void exchange_in_place(pair* with) {
  const int counts[2] = {1, 1};
  const int places[2] = {1, 0};
  int values[2] = {10 * world_rank + 1, 10 * world_rank};
  MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, values, counts, places, MPI_INT, with->comm);
  CHECK_EQ(values[world_rank == 0 ? 0 : 1], world_rank == 0 ? 10 * with->peer : 1);
}

static MPI_Datatype every_other(int ints) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(ints, 1, 2, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

/* Under Open MPI the peer leaves it, and frees its type. */
static void broadcast_derived(pair* with) {
  int values[3] = {world_rank, -1, 2 * world_rank};
  MPI_Datatype type = every_other(2);
  MPI_Bcast(values, 1, type, 1, with->comm);
  MPI_Type_free(&type);
  CHECK(values[0] == with->peer && values[1] == -1 && values[2] == 2 * with->peer);
  values[0] = 0;
}

static void find_lowest(pair* with) {
  struct {
    double value;
    int rank;
  } own = {-world_rank, world_rank}, lowest = {1, -1};
  MPI_Reduce(&own, &lowest, 1, MPI_DOUBLE_INT, MPI_MINLOC, 0, with->comm);
  CHECK(world_rank != 0 || lowest.rank == with->peer);
}

static void create_intercomm(pair* with) {
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, with->comm, world_rank == 0 ? 1 : 0, 3, &inter);
  MPI_Barrier(inter);
  MPI_Comm_free(&inter);
}

static void (*const kCalls[])(pair*) = {
    fence,      write_together, split,         duplicate,         free_window, exchange_in_place,
    close_file, create_group,   create_window, broadcast_derived, find_lowest, create_intercomm,
};

static void point(void) {
  if (world_rank == 0) {
    test_checkpoint();
  } else {
    test_pass();
  }
}

static void add_every_other(void* left, void* right, int* count, MPI_Datatype* type) {
  CHECK(*count == 1 && *type != MPI_INT);
  for (int i = 0; i < 3; i += 2) ((int*)right)[i] += ((int*)left)[i];
}

static void reduce_derived_in_place(void) {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(add_every_other, 1, &op);
  MPI_Datatype type = every_other(2);
  int values[3] = {1, -1, world_rank};
  point();
  MPI_Allreduce(MPI_IN_PLACE, values, 1, type, op, MPI_COMM_WORLD);
  CHECK(values[0] == world_size && values[1] == -1 && values[2] == 10);
  MPI_Type_free(&type);
  MPI_Op_free(&op);
}

static void reduce_in_place(int count) {
  int* values = test_allocate(count * sizeof *values);
  for (int i = 0; i < count; ++i) values[i] = i + world_rank;
  point();
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i) CHECK_EQ(values[i], world_size * i + 10);
  free(values);
}

static void gather_in_place(void) {
  int values[kPeers + 1] = {0};
  values[world_rank] = world_rank + 1;
  point();
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values, 1, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < world_size; ++i) CHECK_EQ(values[i], i + 1);
}

int main(void) {
  test_init();
  CHECK_EQ(world_size, kPeers + 1);
  static pair pairs[kPeers];
  for (int i = 0; i < kPeers; ++i) {
    pair* with = &pairs[i];
    with->peer = i + 1;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0 || world_rank == with->peer ? 0 : MPI_UNDEFINED, 0,
                   &with->comm);
    if (with->comm == MPI_COMM_NULL) continue;
    test_exercise(with->comm);
    if (i == 0)
      MPI_Win_create(&with->exposed, sizeof(int), sizeof(int), MPI_INFO_NULL, with->comm, &with->win);
    if (i == 0) MPI_Win_fence(0, with->win);
    const char* name = i == 1 ? "written" : "closed";
    if (i == 1 || i == 2)
      MPI_File_open(with->comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &with->file);
  }
  for (int first = 0; first < LENGTH(kCalls); first += kPeers) {
    MPI_Request message = MPI_REQUEST_NULL; /* so that the drain looks for messages everywhere */
    MPI_Isend(NULL, 0, MPI_INT, next_rank, 0, MPI_COMM_WORLD, &message);
    point();
    for (int i = 0; i < kPeers; ++i) {
      if (pairs[i].comm != MPI_COMM_NULL) kCalls[first + i](&pairs[i]);
    }
    MPI_Recv(NULL, 0, MPI_INT, previous_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&message, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (pairs[1].comm != MPI_COMM_NULL) close_file(&pairs[1]);
  reduce_derived_in_place();
  reduce_in_place(1000);
  reduce_in_place(1 << 20);
  gather_in_place();
  return test_finalize();
}
