/* Preloaded into ranks. MPICH polls UCX without ever giving up its core, so with more ranks than cores each
 * message waits for the end of a time slice. */
#include <dlfcn.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>

typedef unsigned (*progress_function)(void* worker);

unsigned ucp_worker_progress(void* worker) {
  static _Atomic(progress_function) next;
  progress_function progress = atomic_load_explicit(&next, memory_order_relaxed);
  if (progress == NULL) {
    /* By name: RTLD_NEXT does not see a UCX that came in with a library opened locally. */
    progress = (progress_function)dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), __func__);
    atomic_store_explicit(&next, progress, memory_order_relaxed);
  }
  const unsigned events = progress(worker);
  if (events == 0) sched_yield();
  return events;
}
