// A communicator.
//
// Invariant: at a cut, either every member of a communicator has a Comm for it or none has. A rank whose last
// reference has gone frees the real communicator, but keeps the shape and the message balance until the gate
// says that all members have done so. So a restart can make it again for those who still use it.
#pragma once

#include <memory>
#include <string>

#include "handles/attributes.hpp"
#include "handles/comm_shape.hpp"
#include "handles/errhandler.hpp"
#include "handles/info.hpp"
#include "handles/unsavable.hpp"

namespace handles {

class Comm : public Object<Comm, MPI_Comm, Kind::Comm> {
 public:
  // State that the layer above keeps with a communicator.
  struct Attachment {
    virtual ~Attachment() = default;
  };

  static MPI_Comm null() { return MPI_COMM_NULL; }

  // Also finds the predefined communicators, once MPI runs.
  static Comm* lookup(MPI_Comm handle) {
    if (handle == MPI_COMM_WORLD) [[likely]]
      return permanent_.world;
    if (Comm* comm = find(handle)) [[likely]]
      return comm->real != MPI_COMM_NULL ? comm : nullptr;
    return handle == MPI_COMM_SELF ? permanent_.self : nullptr;
  }
  static Comm& at(MPI_Comm handle) {
    Comm* const comm = lookup(handle);
    if (comm == nullptr) [[unlikely]]
      fail(MPI_ERR_COMM);
    return *comm;
  }

  // Also finds one that MPI_Comm_idup has yet to finish, for the calls that need only what the layer keeps.
  // mpi4py sets such a one's error handler.
  static Comm& even_unfinished(MPI_Comm handle) {
    Comm* const comm = find(handle);
    return comm != nullptr && comm->counter == nullptr && !comm->handle_freed() ? *comm : at(handle);
  }

  // The layer's own copy of the world, for messages that are drained and restored like the application's.
  static Comm& internal() { return *permanent_.internal; }

  // `first_rank` is the place of MPI_COMM_WORLD in the job.
  static void open_predefined(int first_rank);
  static void close_predefined();

  // These are widen_world() and narrow_world(), for internal() too, which must be idle on all ranks.
  static void widen(MPI_Comm bridge, bool is_spawned);
  static void narrow();
  static bool is_internal_idle();
  // Whether this rank still uses one that reaches the other side of the wide world.
  static bool any_is_wide();
  // Between the two sides. Collective.
  static Ref<Comm> make_spawn_intercomm(const char* function);

  // Gives an object that has no real communicator yet one that `function` has made. `call` identifies the
  // call, the same on all members.
  void open(MPI_Comm made, seqnum::CommId call, const char* function);
  // Identifies the collective that was last issued on this communicator, for open().
  seqnum::CommId last_call() const { return seqnum::derive_id(counter->id(), counter->issued(), {}); }
  // An object for a communicator that is being made from this one.
  Ref<Comm> make_child();

  // The handle that the application knows, which for a predefined communicator is not handle().
  MPI_Comm public_handle() const;
  bool is_predefined() const { return this == permanent_.world || this == permanent_.self; }
  int world_rank_of(int peer);
  const std::string& name() const { return name_; }
  void set_name(std::string name);

  void unreferenced();
  // Drops what all members have freed. Not between the start of a drain and the snapshot.
  static void collect_retired();

  // Between these two a restart has collectives to replay on it. So it keeps its real communicator and its
  // counter, even if all members have freed it.
  void begin_replay() { is_replaying_ = true; }
  void end_replay();
  bool is_replaying() const { return is_replaying_; }

  void describe();
  // Both are collective over the world. The first comes before it is widened.
  static void rebuild_internal() { permanent_.internal->real = copy_of_world(); }
  static void rebuild_all();

  // The hot path's fields.
  MPI_Comm real = MPI_COMM_NULL;  // null before open() and after the last reference has gone
  seqnum::Counter* counter = nullptr;
  std::int64_t balance = 0;           // messages sent, less receives posted and messages taken out of MPI
  std::unique_ptr<Attachment> inbox;  // null when no drained message waits
  int open_synchronous_sends = 0;

  int rank = 0;
  int size = 0;
  int remote_size = 0;  // 0 unless it is an intercommunicator
  // Set if it reaches another job. Its counter is then this rank's alone.
  std::shared_ptr<Unsavable> foreign;
  Attributes attributes;
  ErrhandlerSlot errhandler;
  // MPI is not told: an assertion such as mpi_assert_no_any_source would not hold for the drain's probes.
  Hints hints;

 private:
  void read_sizes();
  int member(bool remote, int peer = 0) const;

  // Interposer state. The first two are null while MPI is not running.
  struct Permanent {
    Comm* world;
    Comm* self;
    Comm* internal;
    MPI_Comm narrow_internal;  // while the world is wide
  };
  static inline constinit Permanent permanent_{};

  bool is_replaying_ = false;
  bool is_released_ = false;
  std::unique_ptr<seqnum::Counter> retired_in_replay_;
  std::string name_;
  std::unique_ptr<CommShape> shape_;
};

}  // namespace handles
