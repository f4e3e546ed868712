/* What cannot be saved refuses the checkpoint by name, for as long as it is there.
 * test-ranks: 2
 * test-env: CKPT_FILES_LIMIT=1K */
#include <netinet/in.h>
#include <sys/shm.h>
#include <sys/socket.h>

#include "files.h"

int main(void) {
  test_init();
  const bool mine = world_rank == world_size - 1;

  const int listener = mine ? socket(AF_INET, SOCK_STREAM, 0) : -1;
  const struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (mine) CHECK_EQ(bind(listener, (const struct sockaddr*)&address, sizeof address), 0);
  test_checkpoint_refused("a socket at 127.0.0.1");
  close(listener);

  FILE* child = mine ? popen("cat", "w") : NULL;
  test_checkpoint_refused("child process");
  if (mine) CHECK_EQ(pclose(child), 0);

  if (mine) CHECK_EQ(mkfifo("fifo", 0600), 0);
  const int fifo = mine ? open("fifo", O_RDWR) : -1;
  test_checkpoint_refused("the named pipe");
  close(fifo);

  const int segment = shmget(IPC_PRIVATE, 4096, 0600);
  void* attached = shmat(segment, NULL, 0);
  shmctl(segment, IPC_RMID, NULL);
  test_checkpoint_refused("System V shared memory");
  shmdt(attached);

  FILE* large = tmpfile();
  CHECK(fprintf(large, "%2000d", 0) > 0 && fflush(large) == 0);
  test_checkpoint_refused("CKPT_FILES_LIMIT");
  fclose(large);

  test_checkpoint();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}
