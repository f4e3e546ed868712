// What the layer knows of the job, and the real objects that it keeps for itself.
#pragma once

#include <vector>

#include "backend/mpi.hpp"
#include "seqnum/gate.hpp"

namespace handles {

// Ranks in the job: those of MPI_COMM_WORLD, and then any that it has spawned.
using Members = std::vector<int>;

struct World {
  seqnum::Gate* gate = nullptr;
  int rank = 0;
  int size = 0;
  int ranks_on_host = 0;
  bool checkpointing = false;
  bool has_threads = false;  // some rank runs under MPI_THREAD_MULTIPLE
  int provided = 0;          // the thread level at which this rank's MPI really runs
  // Real handles, made again at a restart.
  MPI_Request
      ended_send{};  // what MPI gives every send that is over when it returns, or else the null request
  MPI_Request spent_receive{};  // complete and not yet freed, or the null request
  MPI_Group group{};
  // For the runtime, for making communicators, and for a rank's messages to itself.
  MPI_Comm private_comm{};

  // While the job has spawned ranks, it is *wide*: the fields above span them all.
  int first_spawned = 0;         // 0 if it is not
  std::uint64_t generation = 0;  // counts the spawns
  struct Narrow {
    MPI_Comm bridge;  // the intercommunicator that MPI has made
    MPI_Group group;
    MPI_Comm private_comm;
  } narrow{};
};

// Interposer state.
extern constinit World world __attribute__((visibility("hidden")));

// After each real MPI_Init. Real objects return their errors, and the layer calls the error handlers.
void open_world();
// Before the real MPI_Finalize.
void close_world();

// Collective over both sides of `bridge`, which the world then owns.
void widen_world(MPI_Comm bridge, bool is_spawned);
// Disconnects them.
void narrow_world();
inline bool is_spawned(int rank) { return world.first_spawned != 0 && rank >= world.first_spawned; }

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
// A barrier over `members`, among which this rank is. Returns MPI's error code.
int meet(const Members& members, int tag);

// That request keeps its communicator, so call this before freeing one.
inline void free_spent_receive() {
  if (world.spent_receive != MPI_REQUEST_NULL) backend::mpi.Request_free(&world.spent_receive);
}

// Lets MPI move its messages on.
void progress();

}  // namespace handles
