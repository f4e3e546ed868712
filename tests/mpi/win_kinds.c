/* Windows of every kind keep their memory at its address, their contents and their properties, although their
 * communicator has been freed. So does memory from MPI_Alloc_mem.
 * test-ranks: 3 */
#include <string.h>

#include "mpitest.h"

enum { kOnStatic, kOnAllocMem, kAllocated, kShared, kDynamic, kKinds };
enum { kCells = 5000, kBytes = kCells * sizeof(int) };

static const int kFlavours[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};

static MPI_Win wins[kKinds];
static int* cells[kKinds];
static MPI_Aint next_dynamic;
static int key = MPI_KEYVAL_INVALID;
static int errors, deletions;

static void count_error(MPI_Win* win, int* code, ...) {
  CHECK(*win == wins[errors++] && *code != MPI_SUCCESS);
}

static int count_deletion(MPI_Win win, int own_key, void* value, void* extra) {
  (void)win, (void)own_key, (void)extra;
  CHECK(value == &wins[deletions++]);
  return MPI_SUCCESS;
}

static void make_windows(void) {
  static int memory[2][kCells];
  MPI_Comm comm = test_reversed_world();
  cells[kOnStatic] = memory[0];
  cells[kDynamic] = memory[1];
  MPI_Alloc_mem(kBytes, MPI_INFO_NULL, &cells[kOnAllocMem]);
  for (int k = kOnStatic; k <= kOnAllocMem; ++k)
    MPI_Win_create(cells[k], kBytes, sizeof(int), MPI_INFO_NULL, comm, &wins[k]);
  MPI_Win_allocate(kBytes, sizeof(int), MPI_INFO_NULL, comm, &cells[kAllocated], &wins[kAllocated]);
  MPI_Win_allocate_shared(kBytes, sizeof(int), MPI_INFO_NULL, comm, &cells[kShared], &wins[kShared]);
  MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &wins[kDynamic]);
  MPI_Win_attach(wins[kDynamic], cells[kDynamic], kBytes);
  MPI_Get_address(cells[kDynamic], &next_dynamic);
  MPI_Sendrecv_replace(&next_dynamic, 1, MPI_AINT, previous_rank, 0, next_rank, 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  MPI_Comm_free(&comm);

  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Win_create_errhandler(count_error, &handler);
  MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
  for (int k = 0; k < kKinds; ++k) {
    test_fill(cells[k], kBytes, world_rank * 10 + k);
    MPI_Win_set_name(wins[k], "halo");
    MPI_Win_set_errhandler(wins[k], handler);
    MPI_Win_set_attr(wins[k], key, &wins[k]);
  }
  MPI_Errhandler_free(&handler);
}

static void* attribute(MPI_Win win, int which) {
  void* value = NULL;
  int found = 0;
  MPI_Win_get_attr(win, which, &value, &found);
  CHECK(found);
  return value;
}

static void check_properties(int k) {
  MPI_Win win = MPI_Win_f2c(MPI_Win_c2f(wins[k]));
  CHECK_EQ(*(int*)attribute(win, MPI_WIN_CREATE_FLAVOR), kFlavours[k]);
  if (k != kDynamic) {
    CHECK(attribute(win, MPI_WIN_BASE) == cells[k]);
    CHECK_EQ(*(MPI_Aint*)attribute(win, MPI_WIN_SIZE), kBytes);
    CHECK_EQ(*(int*)attribute(win, MPI_WIN_DISP_UNIT), sizeof(int));
  }
  CHECK(attribute(win, key) == &wins[k]);
  char name[MPI_MAX_OBJECT_NAME];
  int number = 0;
  MPI_Win_get_name(win, name, &number);
  CHECK(strcmp(name, "halo") == 0);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Win_get_group(win, &group);
  MPI_Group_rank(group, &number);
  MPI_Group_free(&group);
  CHECK_EQ(number, world_size - 1 - world_rank);
  MPI_Win_call_errhandler(win, MPI_ERR_OTHER);
  CHECK_EQ(errors, k + 1);
}

/* Reads the next rank's memory, and writes there what that rank then finds through its old pointer. */
static void access_next(int k, int round) {
  static int copy[kCells];
  const int target = world_size - 1 - next_rank;
  const MPI_Aint start = k == kDynamic ? next_dynamic : 0;
  MPI_Win_fence(MPI_MODE_NOPRECEDE, wins[k]);
  MPI_Get(copy, kCells, MPI_INT, target, start, kCells, MPI_INT, wins[k]);
  MPI_Win_fence(0, wins[k]);
  CHECK(test_holds(copy, kBytes, round * 100 + next_rank * 10 + k));
  test_fill(copy, kBytes, (round + 1) * 100 + next_rank * 10 + k);
  MPI_Put(copy, kCells, MPI_INT, target, start, kCells, MPI_INT, wins[k]);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, wins[k]);
  CHECK(test_holds(cells[k], kBytes, (round + 1) * 100 + world_rank * 10 + k));
}

int main(void) {
  test_init();
  make_windows();
  for (int round = 0; round < 2; ++round) {
    MPI_Barrier(MPI_COMM_WORLD);
    test_checkpoint();
    for (int k = 0; k < kKinds; ++k) access_next(k, round);
  }
  MPI_Win_detach(wins[kDynamic], cells[kDynamic]);
  for (int k = 0; k < kKinds; ++k) {
    check_properties(k);
    MPI_Win_free(&wins[k]);
    CHECK(wins[k] == MPI_WIN_NULL && deletions == k + 1);
  }
  MPI_Win_free_keyval(&key);
  CHECK_EQ(MPI_Free_mem(cells[kOnAllocMem]), MPI_SUCCESS);
  return test_finalize();
}
