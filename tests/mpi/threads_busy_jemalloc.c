/* The busy threads again, on an allocator that is not libc's and has locks and a thread of its own.
 * test-ranks: 1
 * test-flags: -ljemalloc
 * test-env: CKPT_TIMEOUT=20 MALLOC_CONF=narenas:1,background_thread:true */
#include "threads_busy.c"
