// Communicators made by ranks that share no counter. Such a call is counted under a key that its members all
// compute alike, from who they are. Each of these calls blocks, so members make those of one key in one
// order, unless threads make them; then the tag, by which MPI tells them apart, is part of the key too.
#include <cstring>
#include <map>
#include <string_view>

#include "drain/messages/internal.hpp"
#include "pmpi/bodies/communicators.hpp"

namespace pmpi::body {
namespace {

using handles::Members;
using handles::world;

struct Key {
  seqnum::Counter& counter;
  int tag;  // for building the communicator out of the private world; it and the next are this key's
};

// Returns once all members have come. They wait for each other where they can be saved, and not inside the
// call: Open MPI sends messages there that the drain would take for the program's.
Key enter(Members members, const Members& others, seqnum::CommId context, std::span<const int> tag) {
  constexpr seqnum::CommId kRendezvous{1, 0};
  constexpr std::uint64_t kTagPairs = 16000;
  members.insert(members.end(), others.begin(), others.end());
  std::ranges::sort(members);
  seqnum::CommId id =
      seqnum::derive_id(kRendezvous, handles::is_spawned(members.back()) ? world.generation : 0, members);
  if (world.has_threads) id = seqnum::derive_id(seqnum::derive_id(id, context.hi ^ context.lo, {}), 0, tag);

  // Interposer state.
  seqnum::Counter*& counter = base::immortal<std::map<seqnum::CommId, seqnum::Counter*>, Key>()[id];
  if (counter == nullptr) {
    counter = world.gate->open(id, static_cast<int>(members.size()),
                               fmt::format("a group of {} ranks that makes a communicator", members.size()));
  }
  drain::enter_collective(*counter);
  const Key key{*counter, static_cast<int>(2 * (id.lo % kTagPairs))};
  if (world.checkpointing)
    check(drain::run_repeatably(*counter, [&] { return handles::meet(members, key.tag); }));
  return key;
}

Members members_of(MPI_Group group) { return handles::members_of(handles::real_of<handles::Group>(group)); }

bool includes_this_rank(const Members& members) { return std::ranges::count(members, world.rank) != 0; }

void broadcast(void* bytes, std::size_t size, int root, Comm& comm) {
  drain::enter_collective(comm);
  const int count = static_cast<int>(size);
  check(drain::run_blocking(comm, effects::Bcast(comm, bytes, count, MPI_BYTE, root),
                            [&] { return mpi.Bcast(bytes, count, MPI_BYTE, root, comm.real); }));
}

// What tells one MPI_Intercomm_create from those of other threads, and the size of the group that follows.
struct Introduction {
  seqnum::CommId bridge;
  int tag = 0;
  int members = 0;
};

// Any thread may take another's message, so messages wait here, by sender, bridge and tag, in their order.
Members await_members(int sender, const Introduction& own) {
  // Interposer state.
  auto& arrived = base::immortal<std::multimap<std::tuple<int, seqnum::CommId, int>, Members>>();
  const std::tuple wanted{sender, own.bridge, own.tag};
  std::vector<std::byte> message(sizeof(Introduction) + sizeof(int) * world.size);
  while (!arrived.contains(wanted)) {
    const std::optional<int> from =
        drain::take_internal(drain::kLeaderTag, {message.data(), std::ssize(message), MPI_BYTE});
    if (!from) {
      drain::idle();
      continue;
    }
    Introduction theirs;
    std::memcpy(&theirs, message.data(), sizeof theirs);
    const auto* const first = reinterpret_cast<const int*>(message.data() + sizeof theirs);
    arrived.emplace(std::tuple(*from, theirs.bridge, theirs.tag), Members(first, first + theirs.members));
  }
  return std::move(arrived.extract(arrived.lower_bound(wanted)).mapped());
}

// The leaders tell each other their groups. Empty if either reaches another job.
Members exchange_members(const Comm& local, Comm& bridge, int remote_leader, int tag) {
  if (bridge.foreign) return {};
  const int leader = bridge.world_rank_of(remote_leader);
  const Members members = local.foreign ? Members() : handles::local_members(local.real);
  const Introduction own{bridge.counter->id(), tag, static_cast<int>(members.size())};
  std::vector<std::byte> message(sizeof own);
  std::memcpy(message.data(), &own, sizeof own);
  std::ranges::copy(std::as_bytes(std::span(members)), std::back_inserter(message));
  drain::send_copy({message.data(), std::ssize(message), MPI_BYTE}, {leader, drain::kLeaderTag},
                   Comm::internal());
  Members remote = await_members(leader, own);
  return members.empty() ? members : remote;
}

void make_from_groups(const Members& local, const Members& remote, const char* tag, MPI_Info info,
                      MPI_Errhandler errhandler, MPI_Comm& handle, const char* function) {
  handle = MPI_COMM_NULL;
  if (!includes_this_rank(local)) return;
  auto child = Ref<Comm>::adopt(Comm::create());
  if (errhandler != MPI_ERRHANDLER_NULL) child->errhandler.set(errhandler, handles::Kind::Comm);
  child->hints = hints_of(info);
  const std::string_view text = &required(tag);
  const Key key = enter(local, remote, {}, std::vector<int>(text.begin(), text.end()));
  handle = hand_out(make_comm(std::move(child), key.counter, function, [&](MPI_Comm* real) {
    *real = remote.empty() ? handles::comm_of(local, key.tag) : handles::intercomm_of(local, remote, key.tag);
    return MPI_SUCCESS;
  }));
}

}  // namespace

void Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* made) {
  Comm& parent = Comm::at(comm);
  MPI_Comm& handle = required(made);
  const Members members = members_of(group);
  const auto create = [&](MPI_Comm* real) {
    // MPICH 4.0 crashes unless the parent's group has been asked for, which after a restart it has not.
    MPI_Group whole = MPI_GROUP_NULL;
    if (mpi.Comm_group(parent.real, &whole) == MPI_SUCCESS) mpi.Group_free(&whole);
    return mpi.Comm_create_group(parent.real, handles::real_of<handles::Group>(group), tag, real);
  };
  seqnum::Counter* counter = parent.counter;
  if (parent.foreign || !includes_this_rank(members)) {
    drain::start_put_off_collectives();
  } else {
    counter = &enter(members, {}, parent.counter->id(), {&tag, 1}).counter;
  }
  handle = hand_out(make_comm(parent.make_child(), *counter, "MPI_Comm_create_group", create));
}

void Intercomm_create(MPI_Comm local, int local_leader, MPI_Comm bridge, int remote_leader, int tag,
                      MPI_Comm* made) {
  Comm& side = Comm::at(local);
  MPI_Comm& handle = required(made);
  if (side.remote_size != 0) fail(MPI_ERR_COMM);
  if (local_leader < 0 || local_leader >= side.size) fail(MPI_ERR_RANK);
  const bool leads = side.rank == local_leader;
  if (leads && tag < 0) fail(MPI_ERR_TAG);

  // The bridge and the tag mean something only at the leader.
  Members remote;
  Introduction call;
  if (leads) {
    remote = exchange_members(side, Comm::at(bridge), remote_leader, tag);
    call = {Comm::at(bridge).counter->id(), tag, static_cast<int>(remote.size())};
  }
  broadcast(&call, sizeof call, local_leader, side);
  remote.resize(call.members);
  broadcast(remote.data(), sizeof(int) * remote.size(), local_leader, side);

  const auto create = [&](MPI_Comm* real) {
    return mpi.Intercomm_create(side.real, local_leader, handles::real_of<Comm>(bridge), remote_leader, tag,
                                real);
  };
  Ref<Comm> child = side.make_child();
  seqnum::Counter* counter = side.counter;
  if (!remote.empty()) {
    counter = &enter(handles::local_members(side.real), remote, call.bridge, {&call.tag, 1}).counter;
  } else if (!child->foreign) {
    child->foreign = std::make_shared<handles::Unsavable>("MPI_Intercomm_create with another job",
                                                          "its communicators are freed");
  }
  handle = hand_out(make_comm(std::move(child), *counter, "MPI_Intercomm_create", create));
}

void Comm_create_from_group(MPI_Group group, const char* tag, MPI_Info info, MPI_Errhandler errhandler,
                            MPI_Comm* made) {
  make_from_groups(members_of(group), {}, tag, info, errhandler, required(made),
                   "MPI_Comm_create_from_group");
}

void Intercomm_create_from_groups(MPI_Group local, int, MPI_Group remote, int, const char* tag, MPI_Info info,
                                  MPI_Errhandler errhandler, MPI_Comm* made) {
  const Members others = members_of(remote);
  make_from_groups(others.empty() ? others : members_of(local), others, tag, info, errhandler, required(made),
                   "MPI_Intercomm_create_from_groups");
}

}  // namespace pmpi::body
