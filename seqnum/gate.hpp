// One rank's collective counters, and the gate that its collectives pass.
//
// Invariant: while the gate is closed, a rank enters a blocking collective only if its number is at most the
// counter's target, and the target covers every collective that this rank can no longer take back. Such a
// collective is called firm: a blocking one once entered, a nonblocking one that cannot be started again, or
// any that was seen complete. The job's target is the highest of its members' targets, so a cut at the
// targets splits no collective. docs/internals/protocol.md has the whole protocol.
//
// If a member stays behind, the cut is lowered to a floor: the last collective that all members have entered.
// The gate then admits none beyond it. The MPI layer must be able to issue again all that the rank has
// entered beyond it.
//
// The hot path stores the number and then loads one flag, with no fence between them. close() stores the
// flag, has every thread run a fence, and then loads the numbers. So either the thread sees the gate closed
// or close() sees the number. If both happen the collective counts as entered, and the slow path admits it.
//
// Application threads call the first half of Gate one at a time (holds excepted) and must not be parked
// inside a call. The control thread calls the second half concurrently.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <algorithm>
#include <limits>
#include "seqnum/comm_id.hpp"
#include "seqnum/wave.hpp"

namespace seqnum {

// Counts the collectives of one communicator, window or file, or the calls under one key of
// MPI_Comm_create_group or MPI_Intercomm_create. A member that has not opened it yet counts as 0.
class Counter {
 public:
  CommId id() const { return id_; }
  Seq issued() const { return issued_.load(std::memory_order_relaxed); }
  // While frozen: the collectives up to this one are to be started and completed, and later ones left
  // untouched.
  Seq cut() const {
    return std::min(target_.load(std::memory_order_relaxed), floor_.load(std::memory_order_relaxed));
  }
  bool is_beyond_floor(Seq number) const { return number > floor_.load(std::memory_order_relaxed); }
  // Every member has released it. The same on all members while the job is frozen.
  bool retired() const { return retired_.load(std::memory_order_acquire); }
  void* owner() const { return owner_; }
  void set_owner(void* owner) { owner_ = owner; }

 private:
  friend class Gate;
  static constexpr Seq kNoFloor = std::numeric_limits<Seq>::max();

  Seq take_number() {
    const Seq number = issued() + 1;
    issued_.store(number, std::memory_order_relaxed);
    return number;
  }

  // Written by application threads, without the lock.
  std::atomic<Seq> issued_ = 0;
  std::atomic<Seq> firm_ = 0;
  void* owner_ = nullptr;
  // Written under the gate's lock.
  std::atomic<Seq> target_ = 0;
  std::atomic<Seq> pushed_ = 0;  // nonblocking collectives up to this one may start, beyond the target
  std::atomic<Seq> floor_ = kNoFloor;
  std::atomic<bool> retired_ = false;
  Seq vote_ = 0;
  Seq known_firm_ = 0;    // firm_, less a number that the hot path stored before it saw the gate closed
  bool waiting_ = false;  // collective `vote_` is a blocking one and has not been admitted
  bool changed_ = false;
  bool released_ = false;
  std::uint32_t members_ = 0;
  CommId id_;
  std::string label_;
};

class Gate {
 public:
  // Without `checkpointing` the gate never closes, and release() retires at once.
  explicit Gate(bool checkpointing) : checkpointing_(checkpointing) {}

  // ---- For the MPI layer ----

  // A rank opens an id only once. `members` counts both groups of an intercommunicator. `label` is for users.
  Counter* open(CommId id, int members, std::string label);
  void relabel(Counter& counter, std::string label);
  // This rank has freed it and has no collective open on it. The counter stays, and holds up no cut, until
  // all members have released it; then take_retired() hands it over.
  void release(Counter* counter);
  // One load when there are none.
  std::vector<std::unique_ptr<Counter>> take_retired();

  bool closed() const { return closed_.load(std::memory_order_relaxed); }

  // Takes the next number for a blocking collective. After false, poll admitted(counter, counter.issued()),
  // keeping MPI progressing and offering safe points. After true, enter it with no safe point in between.
  bool pass(Counter& counter) { return pass_if_open(counter) || pass_closed(counter); }
  // Its two halves. The first takes the number; after false, call the second.
  bool pass_if_open(Counter& counter) {
    counter.firm_.store(counter.take_number(), std::memory_order_relaxed);
    return still_open();
  }
  bool pass_closed(Counter& counter) { return vote(counter, Kind::Blocking); }

  // Takes the next number for a nonblocking collective. After true, start it. After false, put it off, poll
  // admitted() and call started(). One that is not `firm` can be started again after a restart, and so holds
  // up no cut until some member has seen it complete.
  bool pass_nonblocking(Counter& counter, bool firm) {
    const Seq number = counter.take_number();
    if (firm) counter.firm_.store(number, std::memory_order_relaxed);
    return still_open() || vote(counter, firm ? Kind::Firm : Kind::Repeatable);
  }

  // Takes the next number for a nonblocking collective that must wait behind one that is still put off.
  Seq put_off(Counter& counter);

  // Takes no lock while the answer is no.
  bool admitted(Counter& counter, Seq number);

  // A collective that was put off has now been started: because it was admitted, or regardless, since the
  // rank is about to enter a native blocking call.
  void started(Counter& counter, Seq number, bool firm) {
    if (firm) saw_complete(counter, number);
  }

  // MPI has completed the real request, whether or not the application knows. Call before the next safe
  // point.
  void saw_complete(Counter& counter, Seq number) {
    if (number <= counter.firm_.load(std::memory_order_relaxed)) return;
    counter.firm_.store(number, std::memory_order_relaxed);
    if (!still_open()) force(counter, number);
  }

  // No cut is made while a rank has a hold, and the rank counts as behind. Holds nest and may be taken from
  // any thread. `why` is a literal that continues "waits for rank 3", such as "in a no-checkpoint section".
  void hold(const char* why);
  // As hold(), but false while a cut is near. Poll it as admitted(). Prefer it wherever the caller can wait:
  // a job whose ranks are nearly always in holds is otherwise never out of all of them at once.
  bool try_hold(const char* why);
  void unhold();

  // The cut waits for this rank to call a collective or to end a hold.
  bool behind() const;

  // While frozen: is this rank still exactly at the cut that was announced?
  bool at_cut() const;
  // The collectives after counter->cut() and up to `last` have been called here, and wait at no gate.
  struct Overhang {
    const Counter* counter;
    Seq last;
    std::string label;
  };
  // While frozen. Empty unless the cut was lowered.
  std::vector<Overhang> overhangs() const;
  // In the restored process, before the new control plane attaches.
  void reopen_after_restart();

  // ---- For the control plane ----

  class Observer {
   public:
    // Makes every thread of the process run a memory fence.
    virtual void fence_all_threads() = 0;
    // has_news() has turned true. Called under the gate's lock, from any thread.
    virtual void gate_has_news() = 0;

   protected:
    ~Observer() = default;
  };

  struct News {
    std::vector<Summary> summaries;
    std::vector<Freed> freed;
    std::optional<std::string> behind;  // on what
    std::uint64_t episode = 0;          // how often the rank has fallen behind since the gate closed
    bool moved = false;
    bool holding = false;
    bool wants_hold = false;
    bool can_push = false;
  };

  // Frees are reported in batches of this many, or with the next checkpoint.
  static constexpr std::size_t kFreesPerBatch = 64;

  void attach(Observer* observer);
  void close();
  void reopen();
  void raise_targets(std::span<const Target> targets);
  void set_floors(std::span<const Target> floors);
  void lift_floors();
  void permit_hold();
  // Admits all that this rank has voted for.
  void push();
  // Takes back what push() has admitted beyond the targets, so that the drain starts none of it.
  void end_pushes();
  void retire(std::span<const CommId> ids);
  bool has_news() const { return has_news_.load(); }
  News take_news();

 private:
  enum class Kind { Blocking, Firm, Repeatable };

  static Seq target(const Counter& counter) { return counter.target_.load(std::memory_order_relaxed); }
  bool still_open() const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return __builtin_expect(!closed(), 1);
  }
  bool vote(Counter& counter, Kind kind);
  void force(Counter& counter, Seq number);
  void holds_changed();

  // These need the lock.
  bool admits(const Counter& counter, Seq number) const;
  void remove_floors();
  void record_vote(Counter& counter);
  void make_firm(Counter& counter, Seq number);
  void note_change(Counter& counter);
  void classify(Counter& counter);
  void note_lag();
  void announce();
  void retire_one(CommId id);
  std::optional<std::string> describe_lag() const;

  std::atomic<bool> closed_ = false;
  std::atomic<bool> has_retired_ = false;
  std::atomic<bool> has_news_ = false;
  std::atomic<int> holds_ = 0;
  std::atomic<const char*> hold_reason_ = "";
  const bool checkpointing_;

  mutable std::mutex mutex_;
  Observer* observer_ = nullptr;
  std::unordered_map<CommId, std::unique_ptr<Counter>, CommIdHash> counters_;
  std::vector<std::unique_ptr<Counter>> retired_;
  std::vector<Freed> unreported_frees_;

  // Begins afresh each time that the gate closes.
  struct Closure {
    std::vector<CommId> changed;
    std::vector<CommId> pushed;
    std::unordered_set<const Counter*> lagging;  // vote < target
    std::unordered_set<Counter*> ahead;          // a vote is not admitted
    std::unordered_set<Counter*> lowered;        // it has a floor
    std::uint64_t episode = 0;
    bool behind = false;
    bool moved = false;
    bool forced = false;  // a target has risen since the last report
    bool wants_hold = false;
    bool may_hold = false;
  };
  Closure closure_;
};

}  // namespace seqnum
