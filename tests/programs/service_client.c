/* Looks a user up through libnss_directory, and prints and logs the name, before point 1 and after it. All
 * ranks but the first make the first lookup from within an MPI call. */
#include <nss.h>
#include <pwd.h>
#include <stdio.h>
#include <syslog.h>

#include "mpitest.h"

static void look_up(void) {
  const struct passwd* user = getpwuid(70000);
  CHECK(user != NULL);
  printf("rank %d is %s\n", world_rank, user->pw_name);
  fflush(stdout);
  syslog(LOG_INFO, "rank %d is %s", world_rank, user->pw_name);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's type for a reduction */
static void look_up_in_reduction(void* in, void* out, int* count, MPI_Datatype* type) {
  (void)in, (void)out, (void)count, (void)type;
  look_up();
}

int main(void) {
  test_init();
  CHECK_EQ(__nss_configure_lookup("passwd", "files directory"), 0);
  if (world_rank == 0) {
    look_up();
  } else {
    MPI_Op reduction;
    int values[2] = {0};
    MPI_Op_create(look_up_in_reduction, 1, &reduction);
    MPI_Reduce_local(&values[0], &values[1], 1, MPI_INT, reduction);
  }
  test_meet();
  look_up();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}
