/* MPI_Buffer_detach may wait for a receiver. That must not hold a checkpoint up.
 * test-ranks: 2 */
#include <string.h>

#include "mpitest.h"

enum { kBytes = 1 << 20 };
static char attached[kBytes + MPI_BSEND_OVERHEAD];
static char message[kBytes];

int main(void) {
  test_init();
  if (world_rank == 0) {
    test_fill(message, kBytes, 1);
    MPI_Buffer_attach(attached, sizeof attached);
    MPI_Bsend(message, kBytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    test_pass();
    void* detached = NULL;
    int size = 0;
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == attached);
    memset(attached, 0, sizeof attached);
  } else {
    test_checkpoint();
    MPI_Recv(message, kBytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(test_holds(message, kBytes, 1));
  }
  return test_finalize();
}
