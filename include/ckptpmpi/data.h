/* Application-level checkpoints of named arrays, which resume on any number of ranks. They need no CRIU.
 *
 * Calls are collective over the set's communicator unless marked local, and come from one thread at a time.
 * They return 0 or a negative error unless they say otherwise. A collective call gives every rank the same
 * result and logs the cause of an error; an error leaves the buffers and the stored data as they were. */
#ifndef CKPTPMPI_DATA_H
#define CKPTPMPI_DATA_H

#include <mpi.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  CKPT_DATA_ERR_ARGUMENT = -20,  /* a null pointer, a negative count, an unknown layout, or MPI not running */
  CKPT_DATA_ERR_NAME = -21,      /* a name is missing: empty, not protected, or not in the saved data */
  CKPT_DATA_ERR_DUPLICATE = -22, /* the name is in use */
  CKPT_DATA_ERR_TYPE = -23,      /* the array was saved with another type */
  CKPT_DATA_ERR_COUNT = -24,     /* the array was saved with another global count */
  CKPT_DATA_ERR_DISAGREE = -25,  /* the ranks made different calls, or gave different arguments */
  CKPT_DATA_ERR_DAMAGED = -26,   /* every commit is damaged, or there is none and CKPT_RESTART is require */
  CKPT_DATA_ERR_STORAGE = -27,   /* the directory cannot be used, or a commit could not be written */
  CKPT_DATA_ERR_MEMORY = -28,
  CKPT_DATA_ERR_UNRESTORED = -29 /* a commit would replace data that the program has not restored */
};

/* What a program exits with when ckpt_data_probe_resize has told it to stop. */
#define CKPT_EXIT_STOPPED 75

typedef struct ckpt_data ckpt_data;

/* Which rank holds which elements. A rank's elements lie in its buffer in global order. */
typedef int64_t ckpt_layout;
#define CKPT_BLOCK ((ckpt_layout)-1)      /* the first global_count % ranks ranks hold one more */
#define CKPT_REPLICATED ((ckpt_layout)-2) /* every rank holds all; rank 0's are saved */
#define CKPT_CYCLIC ((ckpt_layout)1)
#define CKPT_BLOCK_CYCLIC(k) ((ckpt_layout)((k) > 0 ? (k) : 0))

/* Opens the set `name` (at most 200 bytes, no slash) under CKPT_DIR. Without CKPT_DIR nothing is saved. */
int ckpt_data_open(MPI_Comm comm, const char* name, ckpt_data** set);

/* Local. The number of elements that this rank holds, and the global index of one of them. */
int64_t ckpt_data_local_count(const ckpt_data* set, int64_t global_count, ckpt_layout layout);
int64_t ckpt_data_global_index(const ckpt_data* set, int64_t global_count, ckpt_layout layout,
                               int64_t local_index);

/* Adds an array to the set. `buffer` holds this rank's elements until the array is unprotected or the set is
 * closed. `type` may be freed at once. */
int ckpt_data_protect(ckpt_data* set, const char* name, void* buffer, int64_t global_count, MPI_Datatype type,
                      ckpt_layout layout);
/* The same, for blocks in rank order whose sizes the program gives. */
int ckpt_data_protect_block(ckpt_data* set, const char* name, void* buffer, int64_t local_count,
                            MPI_Datatype type);
int ckpt_data_unprotect(ckpt_data* set, const char* name);

/* The global count of an array in the newest commit, to size a buffer by, or a negative error:
 * CKPT_DATA_ERR_NAME if the array has not been saved. */
int64_t ckpt_data_saved_count(ckpt_data* set, const char* name);

/* Fills every protected array from the newest whole commit, whatever its ranks and layouts were. Returns 1,
 * or 0 if nothing has been saved yet. */
int ckpt_data_restore(ckpt_data* set);

/* Copies the arrays and returns; they are written in the background. It first waits for the commit before,
 * and returns CKPT_DATA_ERR_STORAGE if that one failed. The new one is under way even then. After a failed
 * restore, or in place of the restore of unfinished work, it saves nothing: CKPT_DATA_ERR_UNRESTORED. */
int ckpt_data_commit(ckpt_data* set);

/* Waits until the last commit is durable. */
int ckpt_data_wait(ckpt_data* set);

/* Costs one small reduction. Returns 0 to go on. A positive result asks the program to commit, close,
 * finalize and exit with CKPT_EXIT_STOPPED; it is the number of ranks wanted next, or the present one for a
 * plain stop. */
int ckpt_data_probe_resize(ckpt_data* set);

/* Local. The number of agents that write at once on each host, and the number there should be, judging by the
 * last two commits. Both are the same on every rank. */
int ckpt_data_agents(const ckpt_data* set);
int ckpt_data_probe_agents(const ckpt_data* set);
/* At least 1. More than a host's ranks count as that many. */
int ckpt_data_set_agents(ckpt_data* set, int agents);

/* Waits until the last commit is durable, and frees the set even if that fails. Call it before MPI_Finalize.
 */
int ckpt_data_close(ckpt_data* set);

/* Local. The name of a result, and a sentence. */
const char* ckpt_data_strerror(int result);

#ifdef __cplusplus
}
#endif

#endif
