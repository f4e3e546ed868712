/* A program may keep its handles and statuses in their Fortran form, as bindings for other languages do. They
 * keep their values and their meaning.
 * test-ranks: 2 */
#include "mpitest.h"

enum { kPosted, kMatched };

int main(void) {
  test_init();
  MPI_Comm comm = test_reversed_world();
  const int peer = world_rank;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_INT, &type);
  MPI_Type_commit(&type);
  const int out[2] = {world_rank, 7};
  int in[2][2] = {{0}};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(in[kPosted], 1, type, peer, kPosted, comm, &request);
  MPI_Send(out, 1, type, peer, kMatched, comm);
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status = {0};
  MPI_Mprobe(peer, kMatched, comm, &message, &status);
  MPI_Fint kept_status[sizeof status / sizeof(MPI_Fint)];
  MPI_Status_c2f(&status, kept_status);
  const MPI_Fint kept[] = {MPI_Comm_c2f(comm),           MPI_Type_c2f(type),
                           MPI_Request_c2f(request),     MPI_Message_c2f(message),
                           MPI_Comm_c2f(MPI_COMM_WORLD), MPI_Request_c2f(MPI_REQUEST_NULL),
                           MPI_Op_c2f(MPI_MAX)};

  test_checkpoint();
  CHECK(MPI_Comm_f2c(kept[0]) == comm && MPI_Comm_c2f(comm) == kept[0]);
  CHECK(MPI_Type_f2c(kept[1]) == type && MPI_Type_c2f(type) == kept[1]);
  CHECK(MPI_Request_f2c(kept[2]) == request && MPI_Message_f2c(kept[3]) == message);
  CHECK(MPI_Comm_f2c(kept[4]) == MPI_COMM_WORLD && MPI_Request_f2c(kept[5]) == MPI_REQUEST_NULL);
  CHECK(MPI_Op_f2c(kept[6]) == MPI_MAX);
  MPI_Status_f2c(kept_status, &status);
  CHECK_STATUS(&status, peer, kMatched, type, 1);

  MPI_Mrecv(in[kMatched], 1, type, &message, MPI_STATUS_IGNORE);
  MPI_Send(out, 1, type, peer, kPosted, comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int i = 0; i < 2; ++i) CHECK(in[i][0] == next_rank && in[i][1] == 7);
  MPI_Type_free(&type);
  MPI_Comm_free(&comm);
  return test_finalize();
}
