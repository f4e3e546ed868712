/* data commit|restore block|cyclic TOTAL_MIB: times <ckptpmpi/data.h> on doubles that do not compress. */
#include <ckptpmpi/data.h>
#include <stdlib.h>
#include <string.h>

#include "figure.h"

enum { ROUNDS = 3 };

static uint64_t value_at(int64_t global, int round) {
  uint64_t bits = ((uint64_t)global * ROUNDS + (uint64_t)round) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9U;
  return bits ^ bits >> 29;
}

static double start_together(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  return now();
}

int main(int argc, char** argv) {
  test_init();
  CHECK_EQ(argc, 4);
  const bool committing = strcmp(argv[1], "commit") == 0;
  const ckpt_layout layout = strcmp(argv[2], "cyclic") == 0 ? CKPT_CYCLIC : CKPT_BLOCK;
  const int64_t count = (strtol(argv[3], NULL, 10) << 20) / (int64_t)sizeof(double);
  ckpt_data* set = NULL;
  CHECK_EQ(ckpt_data_open(MPI_COMM_WORLD, argv[2], &set), 0);
  const int64_t own = ckpt_data_local_count(set, count, layout);
  const int64_t first = ckpt_data_global_index(set, count, layout, 0);
  const int64_t step = layout == CKPT_CYCLIC ? world_size : 1;
  const size_t bytes = (size_t)own * sizeof(double);
  uint64_t* values = memset(test_allocate(bytes), 1, bytes);
  uint64_t* spare = committing ? memset(test_allocate(bytes), 1, bytes) : NULL;
  CHECK_EQ(ckpt_data_protect(set, "u", values, count, MPI_DOUBLE, layout), 0);

  for (int round = 0; committing && round < ROUNDS; ++round) {
    for (int64_t at = 0; at < own; ++at) values[at] = value_at(first + at * step, round);
    double start = start_together();
    memcpy(spare, values, bytes);
    report("memcpy", now() - start);
    CHECK(spare[own - 1] == values[own - 1]);
    start = start_together();
    CHECK_EQ(ckpt_data_commit(set), 0);
    const double blocked = now() - start;
    CHECK_EQ(ckpt_data_wait(set), 0);
    report("commit", blocked);
  }
  if (!committing) {
    const double start = start_together();
    CHECK_EQ(ckpt_data_restore(set), 1);
    report("restore", now() - start);
  }
  for (int64_t at = 0; at < own; ++at) {
    if (values[at] != value_at(first + at * step, ROUNDS - 1)) FAIL("element %lld is wrong", (long long)at);
  }
  CHECK_EQ(ckpt_data_close(set), 0);
  free(values);
  free(spare);
  return test_finalize();
}
