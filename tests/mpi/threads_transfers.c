/* A blocked transfer on a pipe or a socket is neither cut short nor broken off, and nor is a raw sleep.
 * test-ranks: 1
 * test-modes: plain continue restart */
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "mpitest.h"

enum { kBytes = 1 << 20, kFirstPart = 1000 };

static char data[kBytes];
static int for_write[2], for_writev[2], for_send[2], for_recv[2], for_poll[2];

static void* write_all(void* unused) {
  CHECK_EQ(write(for_write[1], data, kBytes), kBytes);
  return unused;
}

static void* write_parts(void* unused) {
  const struct iovec parts[] = {
      {data, kFirstPart}, {data + kFirstPart, kBytes / 2 - kFirstPart}, {data + kBytes / 2, kBytes / 2}};
  CHECK_EQ(writev(for_writev[1], parts, LENGTH(parts)), kBytes);
  return unused;
}

static void* send_all(void* unused) {
  CHECK_EQ(send(for_send[1], data, kBytes, 0), kBytes);
  return unused;
}

static void* receive_all(void* unused) {
  static char received[kBytes];
  CHECK_EQ(recv(for_recv[0], received, kBytes, MSG_WAITALL), kBytes);
  CHECK(test_holds(received, kBytes, 1));
  return unused;
}

static void* poll_raw(void* unused) {
  struct pollfd readable = {for_poll[0], POLLIN, 0};
  CHECK_EQ(syscall(SYS_ppoll, &readable, 1, NULL, NULL, 8), 1);
  return unused;
}

static void wait_for_contents(int fd, bool any) {
  for (int waiting = !any; (waiting > 0) != any; sched_yield()) CHECK_EQ(ioctl(fd, FIONREAD, &waiting), 0);
}

static void expect_data(int fd) {
  static char received[kBytes];
  for (ssize_t done = 0, got = 0; done < kBytes; done += got)
    CHECK((got = read(fd, received + done, kBytes - done)) > 0);
  CHECK(test_holds(received, kBytes, 1));
}

int main(void) {
  test_init();
  test_fill(data, kBytes, 1);
  CHECK_EQ(pipe(for_write) | pipe(for_writev) | pipe(for_poll), 0);
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, for_send) | socketpair(AF_UNIX, SOCK_STREAM, 0, for_recv), 0);
  CHECK_EQ(setsockopt(for_recv[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 3600},
                      sizeof(struct timeval)),
           0);
  CHECK_EQ(write(for_recv[1], data, kFirstPart), kFirstPart);
  void* (*const works[])(void*) = {poll_raw, write_all, write_parts, send_all, receive_all};
  pthread_t threads[LENGTH(works)];
  for (int i = 0; i < LENGTH(works); ++i) CHECK_EQ(pthread_create(&threads[i], NULL, works[i], NULL), 0);
  const int filled[] = {for_write[0], for_writev[0], for_send[0]};
  for (int i = 0; i < LENGTH(filled); ++i) wait_for_contents(filled[i], true);
  wait_for_contents(for_recv[0], false);

  test_checkpoint();
  test_checkpoint();

  for (int i = 0; i < LENGTH(filled); ++i) expect_data(filled[i]);
  CHECK_EQ(write(for_recv[1], data + kFirstPart, kBytes - kFirstPart), kBytes - kFirstPart);
  CHECK_EQ(write(for_poll[1], data, 1), 1);
  for (int i = 0; i < LENGTH(works); ++i) CHECK_EQ(pthread_join(threads[i], NULL), 0);
  return test_finalize();
}
