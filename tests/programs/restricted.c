/* Gives itself the umask in its argument, small limits and a directory that is gone, and keeps the first two.
 */
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpitest.h"

static const struct {
  int resource;
  rlim_t soft;
} kLimits[] = {{RLIMIT_NOFILE, 48}, {RLIMIT_FSIZE, 1 << 16}};

int main(int argc, char** argv) {
  test_init();
  CHECK_EQ(argc, 2);
  char directory[] = "gone-XXXXXX";
  CHECK(mkdtemp(directory) != NULL);
  CHECK_EQ(chdir(directory), 0);
  CHECK_EQ(rmdir(get_current_dir_name()), 0);
  int* memory = NULL;
  MPI_Win window;
  MPI_Win_allocate_shared(1 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
  const mode_t mask = (mode_t)strtoul(argv[1], NULL, 8);
  umask(mask);
  struct rlimit limit;
  for (int i = 0; i < LENGTH(kLimits); ++i) {
    getrlimit(kLimits[i].resource, &limit);
    limit.rlim_cur = kLimits[i].soft;
    CHECK_EQ(setrlimit(kLimits[i].resource, &limit), 0);
  }

  test_checkpoint();
  CHECK_EQ(umask(mask), mask);
  for (int i = 0; i < LENGTH(kLimits); ++i) {
    getrlimit(kLimits[i].resource, &limit);
    CHECK_EQ(limit.rlim_cur, kLimits[i].soft);
  }
  test_exercise(MPI_COMM_WORLD);
  MPI_Win_free(&window);
  return test_finalize();
}
