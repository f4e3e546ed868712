#include "handles/world.hpp"

#include <array>
#include <numeric>

#include <algorithm>
#include "base/scope_exit.hpp"
#include "handles/failure.hpp"
#include "process/continuity/neighbours.hpp"

namespace handles {
namespace {

// MPI_Comm_split_type would do, but its communicators make MPICH allocate a pool of almost 1 MiB.
void meet_neighbours() {
  const process::Residence own = process::own_residence();
  std::vector<process::Residence> all(world.size);
  check(mpi.Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, world.private_comm));
  std::erase_if(all, [&](const process::Residence& other) { return other.host != own.host; });
  world.ranks_on_host = static_cast<int>(all.size());
  process::note_neighbours(all);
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

void read_place(MPI_Comm comm) {
  check(mpi.Comm_rank(comm, &world.rank));
  check(mpi.Comm_size(comm, &world.size));
}

}  // namespace

constinit World world;

void open_world() {
  world.spent_receive = MPI_REQUEST_NULL;
  check(mpi.Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  check(mpi.Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
  check(mpi.Query_thread(&world.provided));
  world.first_spawned = 0;
  read_place(MPI_COMM_WORLD);
  check(mpi.Comm_group(MPI_COMM_WORLD, &world.group));
  world.private_comm = copy_of_world();
  // MPICH 4.0 crashes in Comm_create_group on a communicator whose own group was never asked for.
  MPI_Group asked = MPI_GROUP_NULL;
  check(mpi.Comm_group(world.private_comm, &asked));
  check(mpi.Group_free(&asked));
  meet_neighbours();
  world.ended_send = shared_handle_of_ended_sends();
}

void widen_world(MPI_Comm bridge, bool is_spawned) {
  world.narrow = {bridge, world.group, world.private_comm};
  world.first_spawned = world.size;
  check(mpi.Comm_set_errhandler(bridge, MPI_ERRORS_RETURN));
  if (is_spawned) check(mpi.Comm_remote_size(bridge, &world.first_spawned));
  check(mpi.Intercomm_merge(bridge, is_spawned ? 1 : 0, &world.private_comm));
  check(mpi.Comm_set_errhandler(world.private_comm, MPI_ERRORS_RETURN));
  check(mpi.Comm_group(world.private_comm, &world.group));
  read_place(world.private_comm);
  meet_neighbours();
}

void narrow_world() {
  free_spent_receive();
  check(mpi.Comm_free(&world.private_comm));
  check(mpi.Group_free(&world.group));
  check(mpi.Comm_disconnect(&world.narrow.bridge));
  world.private_comm = world.narrow.private_comm;
  world.group = world.narrow.group;
  world.first_spawned = 0;
  read_place(world.private_comm);
  meet_neighbours();
}

void close_world() {
  free_spent_receive();
  mpi.Comm_free(&world.private_comm);
  mpi.Group_free(&world.group);
}

// Not MPI_Comm_dup: in Open MPI that runs a nonblocking collective on the world, after which every poll for
// progress is slower for good.
MPI_Comm copy_of_world() {
  MPI_Comm copy = MPI_COMM_NULL;
  const MPI_Comm whole = world.first_spawned != 0 ? world.private_comm : MPI_COMM_WORLD;
  check(mpi.Comm_create_group(whole, world.group, 0, &copy));
  check(mpi.Comm_set_errhandler(copy, MPI_ERRORS_RETURN));
  // Open MPI's messages for it travel on the world, so none of the application's may start before they end.
  check(mpi.Barrier(copy));
  return copy;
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

int meet(const Members& members, int tag) {
  const std::size_t size = members.size();
  const std::size_t own = std::ranges::find(members, world.rank) - members.begin();
  int code = MPI_SUCCESS;
  for (std::size_t step = 1; step < size && code == MPI_SUCCESS; step *= 2) {
    code = mpi.Sendrecv(nullptr, 0, MPI_BYTE, members[(own + step) % size], tag, nullptr, 0, MPI_BYTE,
                        members[(own + size - step) % size], tag, world.private_comm, MPI_STATUS_IGNORE);
  }
  return code;
}

void progress() {
  int found = 0;
  mpi.Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world.private_comm, &found, MPI_STATUS_IGNORE);
}

}  // namespace handles
