// How long a rank holds a SIGTERM back. A pure state machine, like the node.
//
// The signal is due once the checkpoint that saves the job has ended, durable or not. A rank that cannot
// expect one does not wait: a launcher also sends SIGTERM to clear up after a rank that has died.
#pragma once

#include <optional>

#include "control/limits.hpp"
#include "control/node.hpp"

namespace control {

class Termination {
 public:
  void signalled(Node& node, base::Deadline now) {
    if (now < settled_until_) {  // it has crossed with the end of its checkpoint
      if (due_ == seqnum::kNever) due_ = now;
      return;
    }
    awaited_ = node.request_ending();
    due_ = after(now, kTimeToBegin);
  }

  void signalled_again(Node& node, base::Deadline now) {
    node.give_up(node.latest(), kSecondTermination);
    awaited_.reset();
    due_ = now;
  }

  // `grace` is what the program then gets to save itself.
  void attempt_finished(const Attempt& attempt, base::Seconds grace, base::Deadline now) {
    if (attempt.ending || (awaited_ && attempt.number >= *awaited_)) {
      awaited_.reset();
      due_ = after(now, grace);
      settled_until_ = after(due_, kTimeToBegin);
    } else if (awaited_) {
      due_ = after(now, kTimeToBegin);
    }
  }

  base::Deadline alarm(const Node& node) const {
    if (awaited_ && node.is_alone()) return {};
    return awaited_ && node.in_attempt() ? seqnum::kNever : due_;
  }

  // True once for each signal.
  bool take_due(const Node& node, base::Deadline now) {
    if (now < alarm(node)) return false;
    awaited_.reset();
    due_ = seqnum::kNever;
    return true;
  }

 private:
  static constexpr base::Seconds kTimeToBegin{10};

  std::optional<AttemptNumber> awaited_;
  base::Deadline due_ = seqnum::kNever;
  base::Deadline settled_until_;
};

}  // namespace control
