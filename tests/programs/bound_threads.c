/* Reports the CPUs of the first thread after its point, and those of a thread that OpenMP starts only then.
 * With an argument it first uses OpenMP after that point, and starts the thread after a second one.
 * test-flags: -fopenmp */
#include <omp.h>
#include <sched.h>
#include <stdio.h>

#include "mpitest.h"

int main(int argc, char** argv) {
  (void)argv;
  test_init_thread(MPI_THREAD_FUNNELED);
  test_checkpoint();
  if (argc > 1) {
    CHECK(omp_get_num_procs() > 0);
    test_checkpoint();
  }
#pragma omp parallel num_threads(2)
  {
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &cpus)) dprintf(1, "thread %d may use CPU %d\n", omp_get_thread_num(), cpu);
    }
  }
  return test_finalize();
}
