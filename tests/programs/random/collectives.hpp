// Collective events: blocking, or nonblocking and started by some members later than by others.
#pragma once

#include <array>

#include "script.hpp"

class Collective {
 public:
  Collective(Script& script, CommPtr comm, MPI_Op own_op)
      : script_(script),
        comm_(std::move(comm)),
        kind_(static_cast<Kind>(script.pick(comm_->is_inter() ? 4 : 8))),
        count_(1 + (script.one_in(10) ? script.pick(5000) : script.pick(8))),
        root_(script.any_of(comm_->first)),
        op_(script.one_in(4) ? own_op : MPI_SUM),
        in_place_(script.one_in(4) && !comm_->is_inter()) {}

  // A small one that some members can finish without the others.
  static void loose_event(Script& script, const CommPtr& comm) {
    constexpr std::array kLoose{Kind::Broadcast, Kind::Reduce, Kind::Gather, Kind::Scan};
    script.run_left_before(comm, Script::Before::NextCollective);
    Collective self(script, comm, MPI_SUM);
    self.kind_ = kLoose[script.pick(kLoose.size())];
    self.count_ = 1 + script.pick(40);
    if (script.one_in(2)) {
      self.call(nullptr);
      self.absorb();
    } else {
      self.call(&self.request_);
      self.finish();
    }
  }

  static void event(Script& script, const CommPtr& comm, MPI_Op own_op) {
    script.run_left_before(comm, Script::Before::NextCollective);
    const auto self = std::make_shared<Collective>(script, comm, own_op);
    // On an intercommunicator MPICH 4.0 fails an assertion in MPI_Ibcast, and Open MPI 4.1 hangs after
    // MPI_Ireduce.
    const bool rooted = self->kind_ == Kind::Broadcast || self->kind_ == Kind::Reduce;
    if (script.one_in(2) || (comm->is_inter() && rooted)) {
      self->call(nullptr);
      self->absorb();
      return;
    }
    const bool is_late = (script.pick(std::size_t{1} << 30) >> world_rank % 30 & 1) != 0;
    if (!is_late) self->call(&self->request_);
    script.later(comm, Script::Before::NextCollective, [=, &script] {
      if (is_late) self->call(&self->request_);
      script.later(comm, Script::Before::Free, [self] { self->finish(); });
    });
  }

 private:
  enum class Kind { Barrier, Broadcast, Reduce, Allreduce, Gather, Allgather, Alltoall, Scan };

  int root_argument() const {
    if (!comm_->is_inter() || !comm_->in_first(world_rank)) return comm_->index(root_);
    return world_rank == root_ ? MPI_ROOT : MPI_PROC_NULL;
  }

  void call(MPI_Request* request) {
    if (!comm_->is_mine()) return;
    in_ = out_ = script_.contribution(count_ * comm_->first.size());
    const auto either = [&](auto blocking, auto nonblocking, auto... arguments) {
      if (request == nullptr) return blocking(arguments..., comm_->handle);
      return nonblocking(arguments..., comm_->handle, request);
    };
    const void* in = in_.data();
    const void* in_or_in_place = in_place_ ? MPI_IN_PLACE : in;
    void* out = out_.data();
    MPI_Datatype type = MPI_UNSIGNED;
    const int root = root_argument();
    switch (kind_) {
      case Kind::Barrier:
        either(MPI_Barrier, MPI_Ibarrier);
        break;
      case Kind::Broadcast:
        either(MPI_Bcast, MPI_Ibcast, out, count_, type, root);
        break;
      case Kind::Reduce:
        either(MPI_Reduce, MPI_Ireduce, in, out, count_, type, op_, root);
        break;
      case Kind::Allreduce:
        either(MPI_Allreduce, MPI_Iallreduce, in_or_in_place, out, count_, type, op_);
        break;
      case Kind::Gather:
        either(MPI_Gather, MPI_Igather, in, count_, type, out, count_, type, root);
        break;
      case Kind::Allgather:
        either(MPI_Allgather, MPI_Iallgather, in_or_in_place, count_, type, out, count_, type);
        break;
      case Kind::Alltoall:
        either(MPI_Alltoall, MPI_Ialltoall, in, count_, type, out, count_, type);
        break;
      case Kind::Scan:
        either(MPI_Scan, MPI_Iscan, in_or_in_place, out, count_, type, op_);
        break;
    }
  }

  void finish() {
    const int way = script_.pick(kWaysToComplete);
    if (!comm_->is_mine()) return;
    complete(&request_, way);
    absorb();
  }

  // MPI may use the buffer as scratch space where it holds no result.
  void absorb() {
    const bool to_root = kind_ == Kind::Reduce || kind_ == Kind::Gather;
    if (!to_root || world_rank == root_) script_.absorb(out_);
  }

  Script& script_;
  CommPtr comm_;
  Kind kind_;
  int count_;
  int root_;
  MPI_Op op_;
  bool in_place_;
  std::vector<unsigned> in_;
  std::vector<unsigned> out_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};
