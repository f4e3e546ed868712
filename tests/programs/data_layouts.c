/* data_layouts save|restore SHIFT: saves arrays of several types, counts and layouts, or restores each into
 * the layout SHIFT places further on, and checks every value and every gap. */
#include <ckptpmpi/data.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpitest.h"

enum { GIVEN = 0, KINDS = 4, GAP = 0x5a };

static const ckpt_layout layouts[] = {CKPT_BLOCK,      CKPT_CYCLIC, CKPT_BLOCK_CYCLIC(7),
                                      CKPT_REPLICATED, GIVEN,       CKPT_BLOCK_CYCLIC(30000)};
static const int64_t counts[] = {0, 2, 100003};

typedef struct {
  char letter;
  double number;
} Padded;

typedef struct {
  size_t bytes;
  char* buffer;
  char* expected;
} Array;

static size_t extent_of(int kind) {
  return (size_t[]){1, sizeof(double), sizeof(Padded), 2 * sizeof(int)}[kind];
}

/* The last kind has no gaps, and is saved with its halves swapped and restored as they come. */
static MPI_Datatype type_of(int kind, bool saving) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  if (kind < 2) {
    MPI_Type_dup(kind == 0 ? MPI_BYTE : MPI_DOUBLE, &type);
  } else if (kind == 2) {
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(Padded, number)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &type);
  } else if (saving) {
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){1, 0}, MPI_INT, &type);
  } else {
    MPI_Type_contiguous(2, MPI_INT32_T, &type);
  }
  MPI_Type_commit(&type);
  return type;
}

static void set_element(char* element, int kind, int64_t global, bool saving) {
  const double number = (double)global + 0.5;
  const int pair[] = {(int)(saving ? ~global : global), (int)(saving ? global : ~global)};
  if (kind == 0 || kind == 2) *element = (char)(global % 89);
  if (kind == 1 || kind == 2) memcpy(element + extent_of(kind) - sizeof number, &number, sizeof number);
  if (kind == 3) memcpy(element, pair, sizeof pair);
}

/* Unequal blocks, with none for rank 0 unless it is alone. */
static int64_t given_start(int64_t count, int rank) {
  return rank == world_size ? count : count * rank * (rank - 1) / world_size / world_size;
}

static Array protect(ckpt_data* set, int number, int shift, bool saving) {
  const int kind = number % KINDS;
  const int64_t count = counts[number / KINDS % LENGTH(counts)];
  const ckpt_layout layout = layouts[(number / KINDS / LENGTH(counts) + shift) % LENGTH(layouts)];
  const int64_t first = given_start(count, world_rank);
  const int64_t own = layout == GIVEN ? given_start(count, world_rank + 1) - first
                                      : ckpt_data_local_count(set, count, layout);
  const size_t bytes = (size_t)(own + 1) * extent_of(kind);
  const Array array = {bytes, memset(test_allocate(bytes), GAP, bytes),
                       memset(test_allocate(bytes), GAP, bytes)};
  for (int64_t local = 0; local < own; ++local) {
    const int64_t global =
        layout == GIVEN ? first + local : ckpt_data_global_index(set, count, layout, local);
    set_element(array.expected + local * extent_of(kind), kind, global, saving);
  }
  char name[16];
  snprintf(name, sizeof name, "a/%d", number);
  MPI_Datatype type = type_of(kind, saving);
  if (!saving) CHECK_EQ(ckpt_data_saved_count(set, name), count);
  CHECK_EQ(layout == GIVEN ? ckpt_data_protect_block(set, name, array.buffer, own, type)
                           : ckpt_data_protect(set, name, array.buffer, count, type, layout),
           0);
  MPI_Type_free(&type);
  return array;
}

int main(int argc, char** argv) {
  test_init();
  CHECK_EQ(argc, 3);
  const bool saving = strcmp(argv[1], "save") == 0;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  ckpt_data* set = NULL;
  CHECK_EQ(ckpt_data_open(comm, "layouts", &set), 0);
  MPI_Comm_free(&comm);
  Array arrays[KINDS * LENGTH(counts) * LENGTH(layouts)];
  for (int at = 0; at < LENGTH(arrays); ++at)
    arrays[at] = protect(set, at, (int)strtol(argv[2], NULL, 10), saving);

  if (saving) {
    for (int at = 0; at < LENGTH(arrays); ++at)
      memcpy(arrays[at].buffer, arrays[at].expected, arrays[at].bytes);
    CHECK_EQ(ckpt_data_commit(set), 0);
    for (int at = 0; at < LENGTH(arrays); ++at) memset(arrays[at].buffer, 0, arrays[at].bytes);
  } else {
    CHECK_EQ(ckpt_data_restore(set), 1);
    for (int at = 0; at < LENGTH(arrays); ++at) {
      if (memcmp(arrays[at].buffer, arrays[at].expected, arrays[at].bytes) != 0)
        FAIL("array %d is wrong", at);
    }
  }
  CHECK_EQ(ckpt_data_close(set), 0);
  return test_finalize();
}
