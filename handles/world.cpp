#include "handles/world.hpp"

#include <array>
#include <numeric>

#include "base/scope_exit.hpp"
#include "handles/failure.hpp"

namespace handles {
namespace {

int count_ranks_on_host() {
  MPI_Comm host = MPI_COMM_NULL;
  int count = 0;
  check(mpi.Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
  check(mpi.Comm_size(host, &count));
  check(mpi.Comm_free(&host));
  return count;
}

// A handle that two open requests share can stand for nothing that needs completing.
MPI_Request shared_handle_of_ended_sends() {
  std::array<MPI_Request, 2> sends{};
  for (MPI_Request& send : sends)
    check(mpi.Isend(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF, &send));
  const MPI_Request shared = sends[0] == sends[1] ? sends[0] : MPI_REQUEST_NULL;
  for (MPI_Request& send : sends) check(mpi.Wait(&send, MPI_STATUS_IGNORE));
  return shared;
}

}  // namespace

constinit World world;

void open_world() {
  check(mpi.Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  check(mpi.Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
  check(mpi.Comm_rank(MPI_COMM_WORLD, &world.rank));
  check(mpi.Comm_size(MPI_COMM_WORLD, &world.size));
  world.ranks_on_host = count_ranks_on_host();
  check(mpi.Comm_dup(MPI_COMM_WORLD, &world.private_comm));
  // MPICH 4.0 crashes in Comm_create_group on a communicator whose own group was never asked for.
  check(mpi.Comm_group(world.private_comm, &world.group));
  check(mpi.Comm_dup(MPI_COMM_SELF, &world.loopback));
  world.ended_send = shared_handle_of_ended_sends();
}

void close_world() {
  mpi.Comm_free(&world.loopback);
  mpi.Comm_free(&world.private_comm);
  mpi.Group_free(&world.group);
}

Members members_of(MPI_Group real_group) {
  int size = 0;
  check(mpi.Group_size(real_group, &size));
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  Members members(size);
  if (size > 0) check(mpi.Group_translate_ranks(real_group, size, ranks.data(), world.group, members.data()));
  return members;
}

MPI_Group group_of(const Members& members) {
  MPI_Group group = MPI_GROUP_NULL;
  check(mpi.Group_incl(world.group, static_cast<int>(members.size()), members.data(), &group));
  return group;
}

MPI_Comm comm_of(const Members& members, int tag) {
  MPI_Group group = group_of(members);
  const base::ScopeExit free_group([&] { mpi.Group_free(&group); });
  MPI_Comm comm = MPI_COMM_NULL;
  check(mpi.Comm_create_group(world.private_comm, group, tag, &comm));
  check(mpi.Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  return comm;
}

MPI_Comm intercomm_of(const Members& local, const Members& remote, int tag) {
  MPI_Comm side = comm_of(local, tag);
  const base::ScopeExit free_side([&] { mpi.Comm_free(&side); });
  MPI_Comm comm = MPI_COMM_NULL;
  // Open MPI builds a group's communicator with messages of that group's tag, so the leaders use another.
  check(mpi.Intercomm_create(side, 0, world.private_comm, remote.front(), tag + 1, &comm));
  check(mpi.Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  return comm;
}

void progress() {
  int found = 0;
  mpi.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world.private_comm, &found, MPI_STATUS_IGNORE);
}

}  // namespace handles
