#include "pmpi/bodies/communicators.hpp"

#include "base/scope_exit.hpp"
#include "drain/messages/buffered.hpp"
#include "pmpi/bodies/dynamic.hpp"
#include "pmpi/bodies/spawned.hpp"
#include "pmpi/entry/names.hpp"

namespace pmpi::body {
namespace {

using handles::Hints;

Hints default_hints(const Comm& comm) {
  MPI_Info info = MPI_INFO_NULL;
  check(mpi.Comm_get_info(comm.real, &info));
  const base::ScopeExit free_info([&] { mpi.Info_free(&info); });
  return handles::hints_of(info);
}

// Open MPI passes a communicator's hints on to its duplicates, as MPI 3 has it.
Hints inherited_hints(const Comm& parent) {
  int version = 0;
  int subversion = 0;
  mpi.Get_version(&version, &subversion);
  return version < 4 ? parent.hints : Hints();
}

void furnish(Comm& copy, Comm& parent, Hints hints) {
  const MPI_Comm handle = parent.public_handle();
  copy.hints = std::move(hints);
  parent.attributes.copy_to(&handle, copy.attributes);
}

void duplicate(Comm& parent, Hints hints, MPI_Comm& handle) {
  handle = MPI_COMM_NULL;
  Ref<Comm> copy = duplicate_of(parent, "MPI_Comm_dup");
  furnish(*copy, parent, std::move(hints));
  handle = hand_out(std::move(copy));
}

class Duplication final : public drain::CollectiveCall {
 public:
  explicit Duplication(Ref<Comm> copy) : copy_(std::move(copy)) { makes_communicator = true; }

  int start(MPI_Comm real_comm, MPI_Request* real) override { return mpi.Comm_idup(real_comm, &made_, real); }
  void completed() override { copy_->open(made_, call, "MPI_Comm_idup"); }

  seqnum::CommId call;

 private:
  Ref<Comm> copy_;
  MPI_Comm made_ = MPI_COMM_NULL;
};

void start_duplicating(Comm& parent, Hints hints, MPI_Comm& handle, MPI_Request& request) {
  Ref<Comm> copy = parent.make_child();
  furnish(*copy, parent, std::move(hints));
  copy->rank = parent.rank;
  copy->size = parent.size;
  const auto duplication = std::make_shared<Duplication>(copy);
  request = hand_out(drain::start_collective(parent, duplication));
  duplication->call = parent.last_call();
  handle = hand_out(std::move(copy));
}

Comm& strip(MPI_Comm handle) {
  Comm& comm = Comm::at(handle);
  if (comm.is_predefined() || comm.handle_freed()) fail(MPI_ERR_COMM);
  comm.attributes.erase_all(&handle);
  drain::drop_buffer(&comm);
  return comm;
}

void free_handle_of(Comm& comm) {
  drain::Request::drop_spares();
  comm.free_handle(MPI_ERR_COMM);
}

}  // namespace

void Comm_dup(MPI_Comm comm, MPI_Comm* copy) {
  duplicate(Comm::at(comm), inherited_hints(Comm::at(comm)), required(copy));
}

void Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* copy) {
  duplicate(Comm::at(comm), hints_of(info), required(copy));
}

void Comm_idup(MPI_Comm comm, MPI_Comm* copy, MPI_Request* request) {
  start_duplicating(Comm::at(comm), inherited_hints(Comm::at(comm)), required(copy), required(request));
}

void Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* copy, MPI_Request* request) {
  start_duplicating(Comm::at(comm), hints_of(info), required(copy), required(request));
}

void Comm_free(MPI_Comm* comm) {
  free_handle_of(strip(required(comm)));
  *comm = MPI_COMM_NULL;
  Comm::collect_retired();
}

void Comm_disconnect(MPI_Comm* comm) {
  Comm& on = strip(required(comm));
  drain::enter_collective(on);
  handles::free_spent_receive();
  if (on.foreign) {
    natively([&] { return mpi.Comm_disconnect(&on.real); });
  } else {
    check(drain::barrier(on));
  }
  const bool spans_wide_world =
      handles::world.first_spawned != 0 && !on.foreign && on.size + on.remote_size == handles::world.size;
  free_handle_of(on);
  *comm = MPI_COMM_NULL;
  forget_parent_if_freed();
  if (spans_wide_world) part_if_disconnected();
}

void Comm_get_name(MPI_Comm comm, char* name, int* length) {
  give_text(Comm::even_unfinished(comm).name(), MPI_MAX_OBJECT_NAME, name, length);
}

void Comm_set_name(MPI_Comm comm, const char* name) { Comm::even_unfinished(comm).set_name(take_name(name)); }

void Comm_get_info(MPI_Comm comm, MPI_Info* info) {
  Hints hints = default_hints(Comm::at(comm));
  Hints given = Comm::at(comm).hints;
  if (!backend::Home::kReportsUnknownHints) {
    std::erase_if(given, [&](const auto& hint) {
      return !hint.first.starts_with("mpi_") &&
             std::ranges::count(hints, hint.first, &Hints::value_type::first) == 0;
    });
  }
  handles::merge_hints(hints, given);
  required(info) = handles::Info::adopt(handles::info_of(hints));
}

void Comm_set_info(MPI_Comm comm, MPI_Info info) {
  handles::merge_hints(Comm::even_unfinished(comm).hints, hints_of(info));
}

void Group_free(MPI_Group* group) {
  if (handles::Group* const found = handles::Group::find(required(group))) {
    found->free_handle(MPI_ERR_GROUP);
  } else if (*group != MPI_GROUP_EMPTY) {
    fail(MPI_ERR_GROUP);
  }
  *group = MPI_GROUP_NULL;
}

}  // namespace pmpi::body
