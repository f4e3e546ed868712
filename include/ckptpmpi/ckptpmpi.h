/* The optional C API of ckptpmpi. A program needs none of it to be checkpointed. */
#ifndef CKPTPMPI_CKPTPMPI_H
#define CKPTPMPI_CKPTPMPI_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  CKPT_CONTINUED = 0,     /* the checkpoint is durable, and this is the process that took it */
  CKPT_RESTARTED = 1,     /* this process was restored from the checkpoint */
  CKPT_ERR_DISABLED = -1, /* CKPT_DIR is not set */
  CKPT_ERR_STATE = -2,    /* MPI is not running, or the call is inside a section, a hook or an MPI callback */
  CKPT_ERR_FAILED = -3,   /* the checkpoint was given up; the job's log says why */
  CKPT_ERR_BEHIND = -4,   /* a peer is past a collective that this rank has yet to call; the checkpoint is
                             taken once this rank has caught up */
  CKPT_ERR_ARGUMENT = -5
};

/* Checkpoints the whole job and waits until that is durable. Any one rank may call it, or several at once. */
int ckpt_checkpoint(void);

/* No checkpoint is cut between these two calls. Sections nest. Both return 0 or a negative error. */
int ckpt_section_begin(void);
int ckpt_section_end(void);

typedef enum {
  CKPT_BEFORE_CHECKPOINT, /* in reverse order of registration */
  CKPT_AFTER_CONTINUE,    /* in the process that ran the hooks above, even if the checkpoint then fails */
  CKPT_AFTER_RESTART      /* in the restored process */
} ckpt_event;

typedef void (*ckpt_hook)(void* argument);

/* Runs `hook(argument)` at each `event`, on the thread that initialised MPI, while the rank's other threads
 * are parked. A hook may allocate and may open and close files and sockets. It must not communicate through
 * MPI or wait for a lock that the program's threads take. Returns 0 or a negative error. */
int ckpt_add_hook(ckpt_event event, ckpt_hook hook, void* argument);
int ckpt_remove_hook(ckpt_event event, ckpt_hook hook, void* argument);

/* Leaves the whole pages within a range out of the image: they read as zeros after a restart. That ends
 * when the memory is freed, reallocated or unmapped; before a pool of the program's own reuses it, include it
 * again. A stack is always saved, and so is the heap of another allocator than glibc's. Both return 0 or a
 * negative error. */
int ckpt_exclude_memory(void* start, size_t size);
int ckpt_include_memory(void* start, size_t size);

/* A sentence for any result above. */
const char* ckpt_strerror(int result);

#ifdef __cplusplus
}
#endif

#endif
