/* A library that stands in for a plugin of MPI's, with one of each kind of state that a reset must undo. */
#ifndef SAMPLE_PLUGIN_H
#define SAMPLE_PLUGIN_H

#include <pthread.h>
#include <stdbool.h>

/* Lives outside the library. */
struct sample_counts {
  int exits;
  void (*at_exit)(void); /* may be null */
  int forks;
  int signals;
  pthread_key_t key;
  void* mapping;
};

struct sample_plugin {
  /* Whether all is as just after loading. */
  bool (*is_pristine)(void);
  void (*spoil_thread_locals)(void);
  bool (*thread_locals_are_pristine)(void);
  /* Changes its data, and leaves handlers, a key, a thread and memory behind. */
  void (*run)(struct sample_counts* counts);
};

enum { kSampleBlockBytes = 1 << 16, kSampleBlocks = 32 };

#endif
