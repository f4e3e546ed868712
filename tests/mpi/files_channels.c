/* Pipes, socket pairs, eventfds, timerfds, signalfds and epoll sets within a rank keep what they hold.
 * test-ranks: 2 */
#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "files.h"

static bool is_empty(int fd) {
  char byte = 0;
  return read(fd, &byte, 1) < 0 && errno == EAGAIN;
}

static uint64_t next_ready(int set) {
  struct epoll_event event;
  CHECK_EQ(epoll_wait(set, &event, 1, -1), 1);
  return event.data.u64;
}

int main(void) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGWINCH);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  test_init();
  int open_pipe[2], ended_pipe[2], stream[2], datagrams[2];
  CHECK(pipe2(open_pipe, O_NONBLOCK) == 0 && pipe(ended_pipe) == 0);
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, stream), 0);
  CHECK_EQ(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, datagrams), 0);
  put_text(open_pipe[1], "waiting");
  put_text(ended_pipe[1], "last words");
  close(ended_pipe[1]);
  put_text(stream[0], "there");
  put_text(stream[1], "and ");
  put_text(stream[1], "back");
  shutdown(stream[1], SHUT_WR);
  put_text(datagrams[0], "one");
  put_text(datagrams[0], "");
  put_text(datagrams[0], "three");
  const int counter = eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK);
  const int signal_queue = signalfd(-1, &signals, 0);
  const int expired = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
  const int running = timerfd_create(CLOCK_MONOTONIC, 0);
  timerfd_settime(expired, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL);
  timerfd_settime(running, 0, &(struct itimerspec){{7, 0}, {3600, 0}}, NULL);
  const int set = epoll_create1(0);
  epoll_ctl(set, EPOLL_CTL_ADD, expired, &(struct epoll_event){EPOLLIN, {.u64 = 0xfeedfacecafe}});
  epoll_ctl(set, EPOLL_CTL_ADD, signal_queue, &(struct epoll_event){EPOLLIN, {.u64 = 2}});
  next_ready(set);

  test_checkpoint();
  test_checkpoint();

  put_text(open_pipe[1], " still");
  CHECK(reads_text(open_pipe[0], "waiting still", true) && is_empty(open_pipe[0]));
  CHECK(reads_text(ended_pipe[0], "last words", true) && reads_text(ended_pipe[0], "", true));
  CHECK(reads_text(stream[0], "and back", true) && reads_text(stream[0], "", true));
  put_text(stream[0], " again");
  CHECK(reads_text(stream[1], "there again", true));
  CHECK(reads_text(datagrams[1], "one", true) && reads_text(datagrams[1], "", true));
  CHECK(reads_text(datagrams[1], "three", true) && is_empty(datagrams[1]));
  eventfd_t value = 0;
  for (int i = 0; i < 2; ++i) CHECK(eventfd_read(counter, &value) == 0 && value == 1);
  CHECK(eventfd_read(counter, &value) < 0);
  CHECK_EQ(next_ready(set), 0xfeedfacecafe);
  CHECK(eventfd_read(expired, &value) == 0 && value == 1);
  struct itimerspec left;
  CHECK(timerfd_gettime(running, &left) == 0 && left.it_interval.tv_sec == 7 && left.it_value.tv_sec > 3000);
  raise(SIGWINCH);
  CHECK_EQ(next_ready(set), 2);
  return test_finalize();
}
