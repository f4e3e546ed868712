/* A module of the name service switch that works as sssd's does. It knows every user from kFirstUser on. It
 * keeps a socket to $DIRECTORY/socket open, which it checks with poll, and $DIRECTORY/cache open and mapped,
 * which it checks with fstat. The user's name is the cache's first letter and the daemon's answer. */
#include <fcntl.h>
#include <nss.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { kFirstUser = 70000 };

static int daemon_fd = -1;
static int cache_fd = -1;
static char* cache;

static int reach_daemon(void) {
  struct pollfd state = {daemon_fd, POLLOUT, 0};
  if (poll(&state, 1, 0) == 1 && state.revents == POLLOUT) return 0;
  if (daemon_fd >= 0) close(daemon_fd);
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", getenv("DIRECTORY"));
  daemon_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  return connect(daemon_fd, (struct sockaddr*)&address, sizeof address);
}

static int reach_cache(void) {
  struct stat status;
  if (cache != NULL && cache[0] != 0 && fstat(cache_fd, &status) == 0 && status.st_nlink > 0) return 0;
  if (cache != NULL && (munmap(cache, 1) != 0 || close(cache_fd) != 0)) return -1;
  char path[256];
  snprintf(path, sizeof path, "%s/cache", getenv("DIRECTORY"));
  cache_fd = open(path, O_RDONLY | O_CLOEXEC);
  cache = mmap(NULL, 1, PROT_READ, MAP_SHARED, cache_fd, 0);
  return cache == MAP_FAILED ? -1 : 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the name that libc looks for */
enum nss_status _nss_directory_getpwuid_r(uid_t user, struct passwd* entry, char* room, size_t size,
                                          int* error) {
  (void)error;
  if (user < kFirstUser || size < 3) return NSS_STATUS_NOTFOUND;
  if (reach_cache() != 0 || reach_daemon() != 0 || send(daemon_fd, "?", 1, MSG_NOSIGNAL) != 1 ||
      read(daemon_fd, room + 1, 1) != 1) {
    return NSS_STATUS_UNAVAIL;
  }
  room[0] = cache[0];
  room[2] = '\0';
  *entry = (struct passwd){room, room + 2, user, user, room + 2, room + 2, room + 2};
  return NSS_STATUS_SUCCESS;
}
