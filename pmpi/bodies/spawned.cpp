#include "pmpi/bodies/spawned.hpp"

#include <array>

#include "base/immortal.hpp"
#include "binding/runtime.hpp"
#include "handles/group.hpp"

namespace pmpi::body {
namespace {

using handles::world;

// Interposer state.
struct Parents : Ref<Comm> {};

// From here until regroup() the caller keeps the layer's lock, and offers no safe point.
void await_all_ranks() {
  drain::start_put_off_collectives();
  while (!binding::runtime().ready_to_finalize()) drain::idle_politely();
  binding::runtime().leave_control_plane();
}

void regroup() {
  world.gate->reopen_after_restart();
  binding::runtime().regroup(world.size);
}

Ref<Comm> widen(MPI_Comm bridge, bool is_spawned, const char* function) {
  Comm::widen(bridge, is_spawned);
  std::array<std::uint64_t, 2> highest{world.generation + 1, world.has_threads ? 1U : 0U};
  check(
      mpi.Allreduce(MPI_IN_PLACE, highest.data(), highest.size(), MPI_UINT64_T, MPI_MAX, world.private_comm));
  world.generation = highest[0];
  world.has_threads = highest[1] != 0;
  return Comm::make_spawn_intercomm(function);
}

}  // namespace

bool may_widen(const Comm& on) {
  return world.checkpointing && world.first_spawned == 0 && !on.foreign && on.remote_size == 0 &&
         on.size == world.size && binding::runtime().may_admit_ranks();
}

MPI_Comm spawn_into_job(Comm& on, const char* function, const std::function<int(MPI_Comm* real)>& spawn) {
  await_all_ranks();
  const bool invites = Comm::is_internal_idle();
  if (invites) binding::runtime().invite();
  MPI_Comm real = MPI_COMM_NULL;
  const int code = spawn(&real);
  int spawned = 0;
  if (code == MPI_SUCCESS && real != MPI_COMM_NULL) mpi.Comm_remote_size(real, &spawned);
  const bool is_admitted = invites && binding::runtime().admit(spawned);
  Ref<Comm> made = is_admitted ? widen(real, false, function) : Ref<Comm>();
  regroup();
  check(code);
  const MPI_Comm handle = is_admitted ? hand_out(std::move(made)) : adopt_foreign(real, function);
  if (Comm* const child = Comm::find(handle)) child->errhandler = on.errhandler;
  return handle;
}

void join_parents() {
  MPI_Comm bridge = MPI_COMM_NULL;
  check(mpi.Comm_get_parent(&bridge));
  static_cast<Ref<Comm>&>(base::immortal<Parents>()) = widen(bridge, true, "MPI_Comm_get_parent");
}

Ref<Comm> take_parent() { return std::exchange(static_cast<Ref<Comm>&>(base::immortal<Parents>()), {}); }

void part_if_disconnected() {
  await_all_ranks();
  int is_connected = Comm::any_is_wide() ? 1 : 0;
  check(mpi.Allreduce(MPI_IN_PLACE, &is_connected, 1, MPI_INT, MPI_LOR, world.private_comm));
  if (is_connected != 0 || !Comm::is_internal_idle()) return regroup();
  const bool is_spawned = handles::is_spawned(world.rank);
  handles::Group::for_each([](handles::Group& group) { group.forget_members(); });
  Comm::narrow();
  if (!is_spawned) return regroup();
  binding::runtime().depart();
}

}  // namespace pmpi::body
