#include "handles/comm.hpp"

#include <array>
#include <numeric>

#include "base/assert.hpp"
#include "base/scope_exit.hpp"

namespace handles {
namespace {

// Roots for ids that no collective has made.
enum class Root { Self = 1, Internal, Foreign, SpawnedWorld, Spawn };

// Interposer state.
seqnum::CommId root_id(Root root, int rank, seqnum::Seq serial = 0) {
  return seqnum::derive_id({0, 0}, serial, std::array{static_cast<int>(root), rank});
}

}  // namespace

void Comm::open_predefined(int first_rank) {
  const auto make = [](MPI_Comm real_comm, seqnum::CommId id, const char* name) {
    Comm& comm = create();
    comm.real = real_comm;
    comm.name_ = name;
    comm.read_sizes();
    comm.counter = world.gate->open(id, comm.size, name);
    return &comm;
  };
  permanent_.world = make(MPI_COMM_WORLD, first_rank == 0 ? seqnum::kWorldId : root_id(Root::SpawnedWorld, 0),
                          "MPI_COMM_WORLD");
  permanent_.self = make(MPI_COMM_SELF, root_id(Root::Self, first_rank + world.rank), "MPI_COMM_SELF");
  permanent_.internal = make(copy_of_world(), root_id(Root::Internal, 0), "the library's own communicator");
}

void Comm::widen(MPI_Comm bridge, bool is_spawned) {
  widen_world(bridge, is_spawned);
  permanent_.narrow_internal = std::exchange(internal().real, copy_of_world());
  internal().read_sizes();
}

// The other side's frees would never be heard of.
void Comm::narrow() {
  std::vector<seqnum::CommId> gone;
  for_each([&](const Comm& comm) {
    if (comm.shape_ && comm.shape_->is_wide()) gone.push_back(comm.counter->id());
  });
  world.gate->retire(gone);
  collect_retired();
  free_spent_receive();
  check(mpi.Comm_free(&internal().real));
  internal().real = permanent_.narrow_internal;
  internal().read_sizes();
  narrow_world();
}

bool Comm::is_internal_idle() {
  std::array<std::int64_t, 2> sums{internal().balance, internal().inbox || internal().is_shared() ? 1 : 0};
  check(mpi.Allreduce(MPI_IN_PLACE, sums.data(), sums.size(), MPI_INT64_T, MPI_SUM, world.private_comm));
  if (sums != decltype(sums){}) return false;
  internal().balance = 0;
  return true;
}

bool Comm::any_is_wide() {
  bool any = false;
  for_each([&](Comm& comm) {
    if (comm.foreign || comm.real == MPI_COMM_NULL) return;
    comm.describe();
    any |= comm.shape_ && comm.shape_->is_wide();
  });
  return any;
}

Ref<Comm> Comm::make_spawn_intercomm(const char* function) {
  Members own(world.first_spawned);
  Members other(world.size - world.first_spawned);
  std::iota(own.begin(), own.end(), 0);
  std::iota(other.begin(), other.end(), world.first_spawned);
  if (is_spawned(world.rank)) std::swap(own, other);
  auto comm = Ref<Comm>::adopt(create());
  comm->open(intercomm_of(own, other, 0), root_id(Root::Spawn, 0, world.generation), function);
  return comm;
}

void Comm::close_predefined() {
  if (world.first_spawned != 0) narrow();
  mpi.Comm_free(&permanent_.internal->real);
  permanent_.world = nullptr;
  permanent_.self = nullptr;
}

void Comm::read_sizes() {
  int inter = 0;
  check(mpi.Comm_rank(real, &rank));
  check(mpi.Comm_size(real, &size));
  check(mpi.Comm_test_inter(real, &inter));
  if (inter != 0) check(mpi.Comm_remote_size(real, &remote_size));
}

int Comm::member(bool remote, int peer) const {
  MPI_Group group = MPI_GROUP_NULL;
  check(remote ? mpi.Comm_remote_group(real, &group) : mpi.Comm_group(real, &group));
  const base::ScopeExit free_group([&] { mpi.Group_free(&group); });
  int found = MPI_UNDEFINED;
  check(mpi.Group_translate_ranks(group, 1, &peer, world.group, &found));
  return found;
}

int Comm::world_rank_of(int peer) { return member(remote_size != 0, peer); }

void Comm::open(MPI_Comm made, seqnum::CommId call, const char* function) {
  CKPT_ASSERT(counter == nullptr);
  real = made;
  check(mpi.Comm_set_errhandler(real, MPI_ERRORS_RETURN));
  read_sizes();
  if (foreign) {
    static constinit seqnum::Seq serial = 0;
    counter =
        world.gate->open(root_id(Root::Foreign, world.rank, ++serial), 1, "a communicator to another job");
  } else {
    // The communicators that one call makes share no member, so one member tells them apart.
    const int leader = std::min(member(false), member(remote_size != 0));
    counter =
        world.gate->open(seqnum::derive_id(call, 0, std::array{leader}), size + remote_size,
                         fmt::format("a communicator of {} ranks from {}", size + remote_size, function));
  }
  counter->set_owner(this);
  set_name(name_);
}

Ref<Comm> Comm::make_child() {
  auto child = Ref<Comm>::adopt(create());
  child->foreign = foreign;
  child->errhandler = errhandler;
  return child;
}

MPI_Comm Comm::public_handle() const {
  if (this == permanent_.world) return MPI_COMM_WORLD;
  return this == permanent_.self ? MPI_COMM_SELF : handle();
}

void Comm::set_name(std::string name) {
  name_ = std::move(name);
  if (!name_.empty() && counter != nullptr) world.gate->relabel(*counter, name_);
}

void Comm::unreferenced() {
  if (counter == nullptr) {
    destroy();
    return;
  }
  if (foreign) {
    balance = 0;
  } else if (world.checkpointing) {
    describe();
  }
  free_spent_receive();
  is_released_ = true;
  if (real != MPI_COMM_NULL && !is_replaying_) mpi.Comm_free(&real);
  inbox.reset();
  foreign.reset();
  errhandler = ErrhandlerSlot();
  world.gate->release(counter);
}

void Comm::collect_retired() {
  for (auto& retired : world.gate->take_retired()) {
    Comm& comm = *static_cast<Comm*>(retired->owner());
    if (comm.is_replaying_) {
      comm.retired_in_replay_ = std::move(retired);
    } else {
      comm.destroy();
    }
  }
}

void Comm::end_replay() {
  is_replaying_ = false;
  if (is_released_) mpi.Comm_free(&real);
  if (retired_in_replay_) destroy();
}

void Comm::describe() {
  if (shape_ || real == MPI_COMM_NULL || is_predefined() || this == permanent_.internal) return;
  shape_ = std::make_unique<CommShape>(real);
}

// Every rank goes through its communicators in the order of their ids, so no two wait for each other.
void Comm::rebuild_all() {
  std::vector<Comm*> comms;
  for_each([&](Comm& comm) {
    if (comm.shape_) comms.push_back(&comm);
  });
  std::ranges::sort(comms, {}, [](const Comm* comm) { return comm->counter->id(); });
  for (Comm* comm : comms) {
    comm->real = comm->shape_->build();
    if (comm->is_released_ && !comm->is_replaying_) check(mpi.Comm_free(&comm->real));
  }
}

}  // namespace handles
