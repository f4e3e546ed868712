/* Preloaded behind libckptpmpi.so, it does within MPI's start what transports do with devices. It looks for
 * KNEM, which it also plays, and says what it has found. With $RELEASE set it pins a page, as RDMA does, and
 * gives the kernel that release. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  int (*const next)(const char*, int, ...) = dlsym(RTLD_NEXT, "open");
  return next(strcmp(path, "/dev/knem") == 0 ? "/dev/null" : path, flags, mode);
}

int uname(struct utsname* names) {
  const int result = (int)syscall(SYS_uname, names);
  const char* const release = getenv("RELEASE");
  if (release != NULL) snprintf(names->release, sizeof names->release, "%s", release);
  return result;
}

static void pin_page(void) {
  static char page[4096];
  struct io_uring_params parameters = {0};
  const struct iovec buffer = {page, sizeof page};
  const long ring = syscall(SYS_io_uring_setup, 1, &parameters);
  if (syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1) != 0)
    dprintf(2, "cannot pin\n");
}

/* Every MPI calls this as it starts. */
int hwloc_topology_init(void* topology) {
  int (*const outermost_open)(const char*, int, ...) = dlsym(RTLD_DEFAULT, "open");
  const int device = outermost_open("/dev/knem", O_RDWR);
  dprintf(2, "KNEM is %s\n", device >= 0 ? "there" : "absent");
  if (device >= 0) close(device);
  if (getenv("RELEASE") != NULL) pin_page();
  int (*const next)(void*) = dlsym(RTLD_NEXT, "hwloc_topology_init");
  return next(topology);
}
