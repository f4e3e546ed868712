#include "pmpi/bodies/dynamic.hpp"

#include <list>

#include "files/programs/children.hpp"
#include "handles/file.hpp"
#include "handles/win.hpp"
#include "pmpi/bodies/spawned.hpp"

namespace pmpi::body {
namespace {

// Uses that begin and end with calls of their own, and nest.
class Uses {
 public:
  void begin(const char* function, const char* until) { open_.emplace_back(function, until); }
  void end() {
    if (!open_.empty()) open_.pop_back();
  }

 private:
  std::list<handles::Unsavable> open_;
};

// Interposer state.
struct DynamicUses {
  Uses ports;
  Uses services;
  Uses tools;
  bool has_asked_for_parent = false;
  Comm* parent = nullptr;  // with a reference of its own while the application's handle lives
};
DynamicUses& dynamic_uses() { return base::immortal<DynamicUses>(); }

MPI_Info real_info(MPI_Info info) { return handles::real_of<handles::Info>(info); }

template <class Native>
void reach_other_job(MPI_Comm comm, MPI_Comm* made, const char* function, Native native) {
  Comm& on = Comm::at(comm);
  MPI_Comm& handle = required(made);
  MPI_Comm real = MPI_COMM_NULL;
  drain::enter_collective(on);
  natively([&] { return native(on.real, &real); });
  handle = adopt_foreign(real, function);
  if (Comm* const child = Comm::find(handle)) child->errhandler = on.errhandler;
}

template <class Native>
void spawn(MPI_Comm comm, MPI_Comm* made, const char* function, Native native) {
  Comm& on = Comm::at(comm);
  MPI_Comm& handle = required(made);
  if (may_widen(on)) {
    handle = spawn_into_job(on, function, [&](MPI_Comm* real) { return native(on.real, real); });
  } else {
    reach_other_job(comm, made, function, native);
  }
  if (const Comm* const child = Comm::find(handle); child != nullptr && child->foreign)
    files::note_unfollowed_program(fmt::format("a program through {}", function), "it did not join the job");
}

// A tool's variable is bound to an object by the address of its handle.
class BoundObject {
 public:
  BoundObject(void* object, int binding) : address_(object) {
    if (object == nullptr) return;
    if (binding == MPI_T_BIND_MPI_COMM) translate<Comm>();
    if (binding == MPI_T_BIND_MPI_DATATYPE) translate<handles::Datatype>();
    if (binding == MPI_T_BIND_MPI_GROUP) translate<handles::Group>();
    if (binding == MPI_T_BIND_MPI_OP) translate<handles::Op>();
    if (binding == MPI_T_BIND_MPI_INFO) translate<handles::Info>();
    if (binding == MPI_T_BIND_MPI_FILE) translate<handles::File>();
    if (binding == MPI_T_BIND_MPI_WIN) {
      const handles::Win* const win = handles::Win::find(*static_cast<MPI_Win*>(object));
      if (win == nullptr || win->data->direct()) fail(MPI_T_ERR_INVALID_HANDLE);
      address_ = &win->data->real;
    }
    // MPI has no object for these, or none that lasts.
    if (binding == MPI_T_BIND_MPI_ERRHANDLER || binding == MPI_T_BIND_MPI_REQUEST ||
        binding == MPI_T_BIND_MPI_MESSAGE) {
      fail(MPI_T_ERR_INVALID_HANDLE);
    }
  }
  void* address() const { return address_; }

 private:
  template <class T>
  void translate() {
    if (T* const object = T::find(*static_cast<typename T::Handle*>(address_))) address_ = &object->real;
  }

  void* address_;
};

}  // namespace

void Comm_spawn(const char* command, char** arguments, int processes, MPI_Info info, int root, MPI_Comm comm,
                MPI_Comm* made, int* errors) {
  spawn(comm, made, "MPI_Comm_spawn", [&](MPI_Comm on, MPI_Comm* real) {
    return mpi.Comm_spawn(command, arguments, processes, real_info(info), root, on, real, errors);
  });
}

void Comm_spawn_multiple(int count, char** commands, char*** arguments, const int* processes,
                         const MPI_Info* infos, int root, MPI_Comm comm, MPI_Comm* made, int* errors) {
  const bool is_root = Comm::at(comm).rank == root && infos != nullptr;
  spawn(comm, made, "MPI_Comm_spawn_multiple", [&](MPI_Comm on, MPI_Comm* real) {
    std::vector<MPI_Info> reals;
    for (int i = 0; is_root && i < count; ++i) reals.push_back(real_info(infos[i]));
    return mpi.Comm_spawn_multiple(count, commands, arguments, processes, reals.data(), root, on, real,
                                   errors);
  });
}

void Comm_accept(const char* port, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* made) {
  reach_other_job(comm, made, "MPI_Comm_accept", [&](MPI_Comm on, MPI_Comm* real) {
    return mpi.Comm_accept(port, real_info(info), root, on, real);
  });
}

void Comm_connect(const char* port, MPI_Info info, int root, MPI_Comm comm, MPI_Comm* made) {
  reach_other_job(comm, made, "MPI_Comm_connect", [&](MPI_Comm on, MPI_Comm* real) {
    return mpi.Comm_connect(port, real_info(info), root, on, real);
  });
}

void Comm_join(int descriptor, MPI_Comm* made) {
  reach_other_job(MPI_COMM_SELF, made, "MPI_Comm_join",
                  [&](MPI_Comm, MPI_Comm* real) { return mpi.Comm_join(descriptor, real); });
}

void Comm_get_parent(MPI_Comm* parent) {
  Comm*& kept = dynamic_uses().parent;
  if (!std::exchange(dynamic_uses().has_asked_for_parent, true)) {
    MPI_Comm real = MPI_COMM_NULL;
    Ref<Comm> of_job = take_parent();
    if (!of_job) check(mpi.Comm_get_parent(&real));
    kept = Comm::find(of_job ? hand_out(std::move(of_job)) : adopt_foreign(real, "MPI_Comm_get_parent"));
    if (kept != nullptr) {
      kept->retain();
      kept->set_name("MPI_COMM_PARENT");
    }
  }
  forget_parent_if_freed();
  required(parent) = kept != nullptr ? kept->handle() : MPI_COMM_NULL;
}

void forget_parent_if_freed() {
  Comm*& kept = dynamic_uses().parent;
  if (kept != nullptr && kept->handle_freed()) std::exchange(kept, nullptr)->release();
}

void Open_port(MPI_Info info, char* port) {
  check(mpi.Open_port(real_info(info), port));
  dynamic_uses().ports.begin("MPI_Open_port", "the port is closed");
}

void Close_port(const char* port) {
  check(mpi.Close_port(port));
  dynamic_uses().ports.end();
}

void Publish_name(const char* service, MPI_Info info, const char* port) {
  check(mpi.Publish_name(service, real_info(info), port));
  dynamic_uses().services.begin("MPI_Publish_name", "the name is unpublished");
}

void Unpublish_name(const char* service, MPI_Info info, const char* port) {
  check(mpi.Unpublish_name(service, real_info(info), port));
  dynamic_uses().services.end();
}

void T_init_thread(int wanted, int* provided) {
  check(mpi.T_init_thread(wanted, provided));
  dynamic_uses().tools.begin("MPI_T_init_thread", "MPI_T_finalize is called");
}

void T_finalize() {
  check(mpi.T_finalize());
  dynamic_uses().tools.end();
}

void T_cvar_handle_alloc(int index, void* object, MPI_T_cvar_handle* handle, int* count) {
  int binding = MPI_T_BIND_NO_OBJECT;
  mpi.T_cvar_get_info(index, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &binding,
                      nullptr);
  check(mpi.T_cvar_handle_alloc(index, BoundObject(object, binding).address(), handle, count));
}

void T_pvar_handle_alloc(MPI_T_pvar_session session, int index, void* object, MPI_T_pvar_handle* handle,
                         int* count) {
  int binding = MPI_T_BIND_NO_OBJECT;
  mpi.T_pvar_get_info(index, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &binding,
                      nullptr, nullptr, nullptr);
  check(mpi.T_pvar_handle_alloc(session, index, BoundObject(object, binding).address(), handle, count));
}

}  // namespace pmpi::body
