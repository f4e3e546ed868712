// <sys/syscall.h>, with the calls that the headers of Linux 4.18 lack. Their numbers are the same on every
// processor.
#pragma once

#include <sys/syscall.h>

// NOLINTBEGIN(readability-identifier-naming)
#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
// NOLINTEND(readability-identifier-naming)
