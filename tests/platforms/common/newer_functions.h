/* Lets the test programs compile on an old glibc. There they find these functions in the library, as a
 * program does that looks for them by a weak reference. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>

#include "../../../platform/system_calls.hpp"

#ifdef __cplusplus
extern "C" {
#endif
#define WEAK __attribute__((weak))
#if !__GLIBC_PREREQ(2, 30)
WEAK pid_t gettid(void);
WEAK int tgkill(pid_t pid, pid_t thread, int signal);
WEAK int sem_clockwait(sem_t* semaphore, clockid_t clock, const struct timespec* end);
WEAK int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                                const struct timespec* end);
WEAK int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock, const struct timespec* end);
#endif
#if !__GLIBC_PREREQ(2, 35)
WEAK int epoll_pwait2(int fd, struct epoll_event* events, int most, const struct timespec* span,
                      const sigset_t* mask);
#endif
#undef WEAK
#ifdef __cplusplus
}
#endif
