/* Two threads make intercommunicators over the same ranks with the same tag, each on communicators of its
 * own. The ranks start them in opposite orders. None is taken for another after a restart.
 * test-ranks: 2 */
#include <pthread.h>

#include "mpitest.h"

enum { kPairs = 4 };

typedef struct {
  MPI_Comm side, bridge, made;
} link;

static void* connect_sides(void* argument) {
  link* own = argument;
  MPI_Intercomm_create(own->side, 0, own->bridge, next_rank, 0, &own->made);
  return NULL;
}

int main(void) {
  test_init_thread(MPI_THREAD_MULTIPLE);
  link links[2 * kPairs];
  for (int i = 0; i < LENGTH(links); ++i) {
    MPI_Comm_dup(MPI_COMM_SELF, &links[i].side);
    MPI_Comm_dup(MPI_COMM_WORLD, &links[i].bridge);
  }
  for (link* pair = links; pair < links + LENGTH(links); pair += 2) {
    pthread_t first;
    CHECK_EQ(pthread_create(&first, NULL, connect_sides, &pair[world_rank]), 0);
    test_meet();
    connect_sides(&pair[1 - world_rank]);
    pthread_join(first, NULL);
  }

  test_checkpoint();
  for (int i = 0; i < LENGTH(links); ++i) {
    MPI_Send(&i, 1, MPI_INT, 0, 0, links[i].made);
  }
  for (int i = 0; i < LENGTH(links); ++i) {
    int in = -1;
    MPI_Recv(&in, 1, MPI_INT, 0, 0, links[i].made, MPI_STATUS_IGNORE);
    CHECK_EQ(in, i);
  }
  return test_finalize();
}
