// This rank's parts in the latest collectives that it can finish before its peers have called them, such as a
// broadcast. If a cut is lowered below one, the restart replays it for them (replay.hpp).
//
// Two rings hold the calls and the bytes that they sent. The layer's lock guards them. A call that is not
// logged, or has been overwritten, only makes the cut wait.
#pragma once

#include <span>

#include "drain/collectives/effects.hpp"
#include "drain/collectives/input_copy.hpp"
#include "drain/collectives/native_call.hpp"
#include "handles/op.hpp"
#include "process/threads/thread.hpp"

namespace drain {

struct LoggedPart {
  seqnum::CommId comm() const { return {comm_high, comm_low}; }

  std::uint64_t comm_high;
  std::uint64_t comm_low;
  seqnum::Seq number;
  std::uint64_t offset;  // of what it sent, among all bytes ever logged
  MPI_Datatype type;     // only a predefined one still means anything
  MPI_Op op;
  std::uint32_t count;
  std::uint32_t element_size;
  std::uint32_t bytes;  // that it sent. The root of MPI_Scatterv has its counts first
  int root;
  Part::Kind kind;
  bool is_blocking;
};

class PartLog {
 public:
  // The latest collective on `comm`.
  void add(const Comm& comm, const Part& part, bool is_blocking);

  // The same for a shortcut, if it is a matter of a few bytes. `part` then stays in registers.
  [[gnu::always_inline]] bool add_quickly(const Comm& comm, Part part) {
    const std::size_t element = known_element_size(part.data.type);
    const std::size_t bytes = part.data.count * element;
    if (!part.sends) {
      if (bytes - 1 >= kMostReceived) [[unlikely]]
        return false;
      note(comm, part, element, 0, true);
      return true;
    }
    if (part.kind == Part::Kind::Scatter || !can_copy_few(part.data.buffer, bytes)) [[unlikely]]
      return false;
    copy_few(make_room(bytes), part.data.buffer, bytes);
    note(comm, part, element, bytes, true);
    return true;
  }

  // The call has failed, so its peers expect nothing of it.
  void drop(const NativeCall& call);

  // Those that are still whole, oldest first.
  std::vector<LoggedPart> parts() const;
  std::span<const std::byte> sent_by(const LoggedPart& part) const {
    return {&sent_[part.offset % kRing], part.bytes};
  }

 private:
  static constexpr std::size_t kParts = 256;
  static constexpr std::size_t kRing = 64 << 10;
  // Above this an MPI seldom lets the sender go before the receiver has come.
  static constexpr std::size_t kMostSent = 8 << 10;
  static constexpr std::size_t kMostReceived = 64 << 20;  // a replay needs as much memory

  // What begins near the end of the ring runs on beyond it. It counts as covering the start too.
  std::byte* make_room(std::size_t bytes) { return &sent_[std::exchange(end_, end_ + bytes) % kRing]; }
  [[gnu::always_inline]] void note(const Comm& comm, Part part, std::size_t element, std::size_t bytes,
                                   bool is_blocking) {
    LoggedPart& logged = parts_[added_++ % kParts];
    logged.comm_high = comm.counter->id().hi;
    logged.comm_low = comm.counter->id().lo;
    logged.number = comm.counter->issued();
    logged.offset = end_ - bytes;
    logged.type = part.data.type;
    logged.op = part.op;
    logged.count = static_cast<std::uint32_t>(part.data.count);
    logged.element_size = static_cast<std::uint32_t>(element);
    logged.bytes = static_cast<std::uint32_t>(bytes);
    logged.root = part.root;
    logged.kind = part.kind;
    logged.is_blocking = is_blocking;
  }
  bool add_pieces(const Comm& comm, const Part& part, std::size_t element, std::size_t& bytes);

  std::uint64_t added_;
  std::uint64_t end_;
  std::array<LoggedPart, kParts> parts_;
  std::array<std::byte, kRing + kMostSent> sent_;
};

// Interposer state. It starts as zeros, and has no constructor to run.
extern PartLog part_log __attribute__((visibility("hidden")));

// A function of the program's is not called again, and the groups of an intercommunicator have other parts.
inline bool can_be_replayed(const Comm& comm, const Part& part) {
  const bool reduces = part.kind == Part::Kind::Reduce || part.kind >= Part::Kind::Scan;
  return part.kind != Part::Kind::None && comm.remote_size == 0 &&
         !(reduces && (handles::Op::is_virtual(part.op) || handles::Datatype::is_virtual(part.data.type)));
}

// The lead thread replays the calls one after the other. Those of threads that ran at once have no such
// order.
inline bool thread_may_log() {
  return handles::call_mode.load(std::memory_order_relaxed) == 0 || process::self.is_lead;
}

}  // namespace drain
