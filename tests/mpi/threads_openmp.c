/* An OpenMP team keeps its thread-private data, its locks and its barriers through checkpoints at arbitrary
 * moments, and a larger team can be started afterwards.
 * test-ranks: 2
 * test-flags: -fopenmp */
#include "mpitest.h"

enum { kTeam = 3, kItems = 200000 };

static long regions_seen;
#pragma omp threadprivate(regions_seen)

static long sum_in_team(int size, long region) {
  long sum = 0;
  int members = 0;
#pragma omp parallel num_threads(size)
  {
    if (size == kTeam) CHECK_EQ(regions_seen++, region);
#pragma omp for schedule(dynamic, 1000) reduction(+ : sum)
    for (long item = 0; item < kItems; ++item) sum += item + region;
#pragma omp critical
    ++members;
  }
  CHECK_EQ(members, size);
  return sum - region * kItems;
}

int main(void) {
  test_init_thread(MPI_THREAD_FUNNELED);
  const long expected = (long)kItems * (kItems - 1) / 2;
  test_storm_begin();
  for (long region = 0; test_storm_lasts(); ++region) {
    long sum = sum_in_team(kTeam, region);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, expected * world_size);
  }
  CHECK_EQ(sum_in_team(kTeam + 2, 0), expected);
  return test_finalize();
}
