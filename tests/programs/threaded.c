// A program without MPI, whose threads compute while it waits at each point: see tests/harness/ordeal.py.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { kThreads = 3, kPoints = 4 };

static pthread_barrier_t barrier;
static unsigned long sums[kThreads];

static void* work(void* own) {
  unsigned long* sum = own;
  for (int point = 0; point < kPoints; ++point) {
    for (long step = 0; step < 5000000; ++step) *sum = *sum * 6364136223846793005UL + (sum - sums) + 1;
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

int main(void) {
  unsigned long birthmark = 0;
  FILE* out = fopen("sums", "w");
  if (out == NULL || getrandom(&birthmark, sizeof birthmark, 0) < 0) return 1;
  pthread_t threads[kThreads];
  pthread_barrier_init(&barrier, NULL, kThreads + 1);
  for (int index = 0; index < kThreads; ++index) pthread_create(&threads[index], NULL, work, &sums[index]);
  for (int point = 1; point <= kPoints; ++point) {
    char path[4096];
    struct stat status;
    snprintf(path, sizeof path, "%s/%d", getenv("TEST_BOARD"), point);
    fprintf(stderr, "@at %d %lx\n", point, birthmark);
    while (lstat(path, &status) != 0) usleep(10000);
    pthread_barrier_wait(&barrier);
    for (int index = 0; index < kThreads; ++index) fprintf(out, "%lx\n", sums[index]);
    pthread_barrier_wait(&barrier);
  }
  for (int index = 0; index < kThreads; ++index) pthread_join(threads[index], NULL);
  return fclose(out);
}
