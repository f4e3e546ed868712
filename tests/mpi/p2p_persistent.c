/* Persistent requests work on after a checkpoint in any state, although their datatype has been freed.
 * test-ranks: 3 1 */
#include "mpitest.h"

enum { kNeverStarted, kUsedBefore, kReceiveStarted, kSendStarted, kBothStarted, kPairs };
enum { kCount = 20000 };

typedef struct {
  MPI_Request receive, send;
  int out[2 * kCount], in[2 * kCount];
  int round;
} pair;

static pair pairs[kPairs];

static void start_send(pair* p) {
  ++p->round;
  for (int i = 0; i < 2 * kCount; ++i) p->out[i] = i + 7 * p->round + world_rank;
  MPI_Start(&p->send);
}

static void finish(pair* p) {
  MPI_Status status;
  MPI_Wait(&p->receive, &status);
  MPI_Wait(&p->send, MPI_STATUS_IGNORE);
  CHECK_STATUS(&status, previous_rank, (int)(p - pairs), MPI_INT, kCount);
  for (int i = 0; i < 2 * kCount; ++i) CHECK_EQ(p->in[i], i % 2 ? 0 : i + 7 * p->round + previous_rank);
}

static void exchange(pair* p) {
  MPI_Startall(1, &p->receive);
  start_send(p);
  finish(p);
}

int main(void) {
  test_init();
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(kCount, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (int tag = 0; tag < kPairs; ++tag) {
    MPI_Recv_init(pairs[tag].in, 1, every_other, MPI_ANY_SOURCE, tag, comm, &pairs[tag].receive);
    MPI_Send_init(pairs[tag].out, 1, every_other, next_rank, tag, comm, &pairs[tag].send);
  }
  MPI_Type_free(&every_other);
  MPI_Comm_free(&comm);
  exchange(&pairs[kUsedBefore]);

  for (int round = 0; round < 2; ++round) {
    MPI_Start(&pairs[kReceiveStarted].receive);
    MPI_Start(&pairs[kBothStarted].receive);
    start_send(&pairs[kSendStarted]);
    start_send(&pairs[kBothStarted]);
    test_checkpoint();
    start_send(&pairs[kReceiveStarted]);
    MPI_Start(&pairs[kSendStarted].receive);
    for (int i = kReceiveStarted; i < kPairs; ++i) finish(&pairs[i]);
    for (int i = 0; i < kPairs; ++i) exchange(&pairs[i]);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  for (int i = 0; i < kPairs; ++i) {
    MPI_Request_free(&pairs[i].receive);
    MPI_Request_free(&pairs[i].send);
  }
  return test_finalize();
}
