/* What cannot be saved refuses the checkpoint by name, for as long as it is there.
 * test-ranks: 2
 * test-env: CKPT_FILES_LIMIT=1K */
#include <linux/aio_abi.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "files.h"

/* No interposer sees this one. */
static int socket_in_assembly(void) {
  long result = SYS_socket;
  __asm__ volatile("syscall" : "+a"(result) : "D"(AF_INET), "S"(SOCK_DGRAM), "d"(0) : "rcx", "r11", "memory");
  return (int)result;
}

static void refused_while_open(int fd, const char* why) {
  CHECK(fd >= 0);
  test_checkpoint_refused(why);
  CHECK_EQ(close(fd), 0);
}

int main(void) {
  test_init();
  refused_while_open(socket_in_assembly(), "a socket at 0.0.0.0");
  refused_while_open((int)syscall(SYS_pidfd_open, getppid(), 0), "pidfd");
  refused_while_open(open("/proc/1/stat", O_RDONLY), "another process");

  char name[32];
  snprintf(name, sizeof name, "/ckpt-test-%d", getpid());
  const mqd_t queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, NULL);
  CHECK_EQ(mq_unlink(name), 0);
  refused_while_open(queue, "POSIX message queue");

  aio_context_t context = 0;
  CHECK_EQ(syscall(SYS_io_setup, 1, &context), 0);
  test_checkpoint_refused("asynchronous I/O");
  CHECK_EQ(syscall(SYS_io_destroy, context), 0);

  int ends[2];
  const int set = epoll_create1(0);
  CHECK(pipe(ends) == 0 &&
        epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN}) == 0);
  CHECK(dup(ends[0]) >= 0 && close(ends[0]) == 0);
  refused_while_open(set, "has been closed");

  FILE* large = tmpfile();
  CHECK(fprintf(large, "%2000d", 0) > 0 && fflush(large) == 0);
  test_checkpoint_refused("CKPT_FILES_LIMIT");
  fclose(large);

  test_checkpoint();
  test_exercise(MPI_COMM_WORLD);
  return test_finalize();
}
