/* The program uses libraries that MPI uses too: hwloc from the start, and zlib only after a first checkpoint.
 * Their state is the program's and stays. Exit and fork handlers run once.
 * test-ranks: 2
 * test-flags: -lhwloc -no-pie */
#include <dlfcn.h>
#include <hwloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mpitest.h"

/* glibc's own: the include folder of conda's MPI has an <iconv.h> that renames them. */
typedef void* iconv_t;
iconv_t iconv_open(const char* to, const char* from);
size_t iconv(iconv_t converter, char** in, size_t* in_left, char** out, size_t* out_left);
int iconv_close(iconv_t converter);

static int forks_prepared;

static void prepare_fork(void) { ++forks_prepared; }

static void finalize_at_exit(void) { test_finalize(); }

/* glibc maps its table of character sets shared, and keeps reading it. */
static void convert(const char* from) {
  iconv_t converter = iconv_open("UTF-8", from);
  char input[] = "\xe9";
  char output[4] = "";
  char* in = input;
  char* out = output;
  size_t in_left = 1;
  size_t out_left = sizeof output;
  CHECK_EQ(iconv(converter, &in, &in_left, &out, &out_left), 0);
  CHECK_EQ(strcmp(output, "\xc3\xa9"), 0);
  iconv_close(converter);
}

int main(void) {
  test_init();
  CHECK_EQ(atexit(finalize_at_exit), 0);
  CHECK_EQ(pthread_atfork(prepare_fork, NULL, NULL), 0);
  hwloc_topology_t topology;
  CHECK(hwloc_topology_init(&topology) == 0 && hwloc_topology_load(topology) == 0);
  const int units = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
  convert("ISO-8859-1");
  test_checkpoint();

  CHECK(dlopen("$ORIGIN/yield.so", RTLD_LAZY) != NULL); /* the loader must see who is asking */
  void* zlib = dlopen("libz.so.1", RTLD_NOW);
  CHECK(zlib != NULL);
  void* (*gzopen)(const char*, const char*) = dlsym(zlib, "gzopen");
  int (*gzgetc)(void*) = dlsym(zlib, "gzgetc");
  int (*gzclose)(void*) = dlsym(zlib, "gzclose");
  void* file = gzopen("/bin/sh", "r");
  CHECK_EQ(gzgetc(file), 0x7f);
  test_checkpoint();
  CHECK_EQ(gzgetc(file), 'E');
  CHECK_EQ(gzclose(file), 0);

  convert("ISO-8859-15");
  CHECK_EQ(hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU), units);
  hwloc_topology_check(topology);
  hwloc_topology_destroy(topology);
  const pid_t child = fork();
  if (child == 0) _exit(0);
  CHECK_EQ(waitpid(child, NULL, 0), child);
  CHECK_EQ(forks_prepared, 1);
  return 0;
}
