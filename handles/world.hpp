// What the layer knows of the job, and the real objects that it keeps for itself.
#pragma once

#include <vector>

#include "backend/mpi.hpp"
#include "seqnum/gate.hpp"

namespace handles {

// Ranks in MPI_COMM_WORLD.
using Members = std::vector<int>;

struct World {
  seqnum::Gate* gate = nullptr;
  int rank = 0;
  int size = 0;
  int ranks_on_host = 0;
  bool checkpointing = false;
  bool has_threads = false;  // some rank runs under MPI_THREAD_MULTIPLE
  // Real handles, made again at a restart.
  MPI_Request
      ended_send{};  // what MPI gives every send that is over when it returns, or else the null request
  MPI_Request spent_receive{};  // complete and not yet freed, or the null request
  MPI_Group group{};
  // For the runtime, for making communicators, and for a rank's messages to itself.
  MPI_Comm private_comm{};
};

// Interposer state.
extern constinit World world __attribute__((visibility("hidden")));

// After each real MPI_Init. Real objects return their errors, and the layer calls the error handlers.
void open_world();
// Before the real MPI_Finalize.
void close_world();

// A new real communicator, while the application has nothing open on the world. Collective.
MPI_Comm copy_of_world();

// Has MPI_UNDEFINED for a process of another job.
Members members_of(MPI_Group real_group);
// A new real group.
MPI_Group group_of(const Members& members);
// A new real communicator. Collective over its members; `tag` tells concurrent calls apart.
MPI_Comm comm_of(const Members& members, int tag);
// The same for an intercommunicator.
MPI_Comm intercomm_of(const Members& local, const Members& remote, int tag);

// That request keeps its communicator, so call this before freeing one.
inline void free_spent_receive() {
  if (world.spent_receive != MPI_REQUEST_NULL) backend::mpi.Request_free(&world.spent_receive);
}

// Lets MPI move its messages on.
void progress();

}  // namespace handles
