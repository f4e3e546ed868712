/* A restart changes every thread's id. Locks that record their owner stay held by the same thread, and names,
 * signal stacks, thread-local data and calls that name a thread go on working. MPI is started by a thread
 * other than the first.
 * test-ranks: 2 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "mpitest.h"

enum { kRecursive, kChecking, kRobust, kInheriting, kKinds, kStackBytes = 1 << 17 };

typedef struct {
  const char* name;
  pthread_mutex_t mutexes[kKinds];
  pthread_rwlock_t rwlock;
  char signal_stack[kStackBytes];
} Belongings;

static Belongings of_first = {.name = "first"};
static Belongings of_lead = {.name = "lead"};
static pthread_mutex_t left_by_the_dead;
static pthread_t first_thread;
static sem_t ready;
static sem_t go;
static _Thread_local Belongings* own;

static void make_mutex(pthread_mutex_t* mutex, int kind) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if (kind == kRecursive) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  if (kind == kChecking) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
  if (kind == kRobust) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (kind == kInheriting) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  CHECK_EQ(pthread_mutex_init(mutex, &attributes), 0);
}

static void take(Belongings* belongings) {
  own = belongings;
  CHECK_EQ(pthread_setname_np(pthread_self(), own->name), 0);
  const stack_t stack = {.ss_sp = own->signal_stack, .ss_size = kStackBytes};
  CHECK_EQ(sigaltstack(&stack, NULL), 0);
  for (int kind = 0; kind < kKinds; ++kind) {
    make_mutex(&own->mutexes[kind], kind);
    CHECK_EQ(pthread_mutex_lock(&own->mutexes[kind]), 0);
  }
  pthread_rwlock_init(&own->rwlock, NULL);
  CHECK_EQ(pthread_rwlock_wrlock(&own->rwlock), 0);
}

static void check_and_give_back(void) {
  char name[16];
  CHECK_EQ(pthread_getname_np(pthread_self(), name, sizeof name), 0);
  CHECK_EQ(strcmp(name, own->name), 0);
  stack_t stack;
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == own->signal_stack);
  CHECK_EQ(pthread_mutex_trylock(&own->mutexes[kRecursive]), 0);
  CHECK_EQ(pthread_mutex_unlock(&own->mutexes[kRecursive]), 0);
  CHECK_EQ(pthread_mutex_lock(&own->mutexes[kChecking]), EDEADLK);
  for (int kind = 0; kind < kKinds; ++kind) CHECK_EQ(pthread_mutex_unlock(&own->mutexes[kind]), 0);
  CHECK_EQ(pthread_rwlock_unlock(&own->rwlock), 0);
  CHECK_EQ(pthread_rwlock_trywrlock(&own->rwlock), 0);
}

/* glibc reads the current processor from memory that the kernel updates only for a registered thread. */
static void check_processor_number(void) {
  cpu_set_t allowed;
  CHECK_EQ(pthread_getaffinity_np(pthread_self(), sizeof allowed, &allowed), 0);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK_EQ(pthread_setaffinity_np(pthread_self(), sizeof one, &one), 0);
    CHECK_EQ(sched_getcpu(), cpu);
  }
  CHECK_EQ(pthread_setaffinity_np(pthread_self(), sizeof allowed, &allowed), 0);
}

static void on_signal(int signal) {
  (void)signal;
  CHECK(own == &of_first);
  sem_post(&go);
}

/* Waits through the checkpoints for each of the lead thread's mutexes, and ends while it holds another. */
static void* contend(void* mutex) {
  if (mutex == &of_lead.mutexes[kRobust]) CHECK_EQ(pthread_mutex_lock(&left_by_the_dead), 0);
  CHECK_EQ(pthread_mutex_lock(mutex), 0);
  CHECK_EQ(pthread_mutex_unlock(mutex), 0);
  return NULL;
}

static void* lead(void* unused) {
  test_init_thread(MPI_THREAD_FUNNELED);
  take(&of_lead);
  make_mutex(&left_by_the_dead, kRobust);
  pthread_t contenders[kKinds];
  for (int kind = 0; kind < kKinds; ++kind) {
    CHECK_EQ(pthread_create(&contenders[kind], NULL, contend, &of_lead.mutexes[kind]), 0);
  }
  CHECK_EQ(sem_wait(&ready), 0);
  test_checkpoint();
  test_checkpoint();
  check_and_give_back();
  check_processor_number();
  for (int kind = 0; kind < kKinds; ++kind) CHECK_EQ(pthread_join(contenders[kind], NULL), 0);
  CHECK_EQ(pthread_mutex_lock(&left_by_the_dead), EOWNERDEAD);
  CHECK_EQ(pthread_kill(first_thread, SIGURG), 0);
  CHECK_EQ(sem_wait(&ready), 0);
  test_finalize();
  return unused;
}

int main(void) {
  first_thread = pthread_self();
  sem_init(&ready, 0, 0);
  sem_init(&go, 0, 0);
  signal(SIGURG, on_signal);
  take(&of_first);
  pthread_t lead_thread;
  CHECK_EQ(pthread_create(&lead_thread, NULL, lead, NULL), 0);
  sem_post(&ready);
  CHECK_EQ(sem_wait(&go), 0);
  check_and_give_back();
  check_processor_number();
  sem_post(&ready);
  return pthread_join(lead_thread, NULL);
}
