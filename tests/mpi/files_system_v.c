/* System V objects are as they were at the cut, under the ids and keys that the program knows.
 * test-ranks: 2 */
#include <errno.h>
#include <pthread.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "files.h"

enum { kCounter, kGate, kSize = 1 << 20 };

struct message {
  long type;
  int value;
};

static struct { int set, queue, doomed, detached; } ids;

static void add(unsigned short semaphore, short amount, short flags) {
  CHECK_EQ(semop(ids.set, &(struct sembuf){semaphore, amount, flags}, 1), 0);
}

static void* wait_at_gate(void* unused) {
  add(kGate, -1, 0);
  return unused;
}

static int* attach(int id) {
  int* start = shmat(id, NULL, 0);
  CHECK(start != (void*)-1);
  return start;
}

static void send_number(long type, int value) {
  CHECK_EQ(msgsnd(ids.queue, &(struct message){type, value}, sizeof value, 0), 0);
}

static int receive_number(long type) {
  struct message message;
  CHECK_EQ(msgrcv(ids.queue, &message, sizeof message.value, type, IPC_NOWAIT), sizeof message.value);
  return message.value;
}

int main(void) {
  test_init();
  put_file("key", "a", "");
  const key_t key = ftok("key", 1);
  const key_t later_key = ftok("key", 2);
  if (world_rank == 0) {
    ids.set = semget(key, 2, IPC_CREAT | IPC_EXCL | 0640);
    ids.queue = (int)syscall(SYS_msgget, IPC_PRIVATE, 0600);
    ids.doomed = shmget(IPC_PRIVATE, kSize, 0600);
    ids.detached = shmget(IPC_PRIVATE, kSize, 0600);
    for (int value = 1; value <= 3; ++value) send_number(value % 2 + 1, value);
    int* detached = attach(ids.detached);
    detached[1000] = 42;
    CHECK_EQ(shmdt(detached), 0);
  }
  /* Rank 1 uses the queue and the detached segment only at the very end. */
  MPI_Bcast(&ids, sizeof ids, MPI_BYTE, 0, MPI_COMM_WORLD);
  int* shared = attach(ids.doomed);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 0) CHECK_EQ(shmctl(ids.doomed, IPC_RMID, NULL), 0);
  pthread_t waiter;
  CHECK_EQ(pthread_create(&waiter, NULL, wait_at_gate, NULL), 0);

  for (int round = 1; round <= 2; ++round) {
    add(kCounter, 10, SEM_UNDO);
    test_save();
    add(kCounter, 1, 0);
    ++shared[next_rank];
    if (world_rank == 0) send_number(3, round);
    /* The killed launch has made this one too. */
    const int later = world_rank == 0 ? msgget(later_key, IPC_CREAT | IPC_EXCL | 0600) : 0;
    CHECK(later >= 0);
    MPI_Barrier(MPI_COMM_WORLD);
    test_crash();

    if (world_rank == 0) CHECK_EQ(msgctl(later, IPC_RMID, NULL), 0);
    CHECK_EQ(semget(key, 0, 0), ids.set);
    CHECK_EQ(semctl(ids.set, kCounter, GETVAL), 11 * round * world_size);
    CHECK_EQ(shared[world_rank], round);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  add(kGate, 1, 0);
  CHECK_EQ(pthread_join(waiter, NULL), 0);

  struct semid_ds set;
  CHECK_EQ(semctl(ids.set, 0, IPC_STAT, &set), 0);
  CHECK(set.sem_perm.__key == key && set.sem_perm.mode == 0640 && set.sem_otime != 0);
  struct shmid_ds segment;
  CHECK_EQ(shmctl(ids.doomed, IPC_STAT, &segment), 0);
  CHECK((segment.shm_perm.mode & SHM_DEST) != 0 && segment.shm_nattch == (shmatt_t)world_size);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK_EQ(shmdt(shared), 0);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank == 1) {
    CHECK(shmctl(ids.doomed, IPC_STAT, &segment) != 0 && errno == EINVAL);
    CHECK_EQ(attach(ids.detached)[1000], 42);
    CHECK_EQ(receive_number(1), 2);
    const int rest[] = {1, 3, 1, 2};
    for (int i = 0; i < LENGTH(rest); ++i) CHECK_EQ(receive_number(0), rest[i]);
    CHECK(msgrcv(ids.queue, &segment, sizeof(int), 0, IPC_NOWAIT) < 0 && errno == ENOMSG);
    CHECK(msgctl(ids.queue, IPC_RMID, NULL) == 0 && shmctl(ids.detached, IPC_RMID, NULL) == 0);
    CHECK_EQ(semctl(ids.set, 0, IPC_RMID), 0);
  }
  return test_finalize();
}
