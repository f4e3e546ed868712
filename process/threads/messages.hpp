// What the processes of one rank tell each other at any moment. A member has no thread of ours and no
// descriptor to listen on, so a message is the value of a kParkSignal. Everything here is async-signal-safe.
//
// A member that is started after an upgrade has a newer library than its rank, so the numbers stay.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include "criu_bridge/hold.hpp"

namespace process {

struct Message {
  enum class Kind : std::uint8_t {
    TakePart = 1,   // to a member: come to the checkpoint that `value` names
    Trigger = 2,    // to the leader: a member has been sent the checkpoint signal `value`
    Terminate = 3,  // to the leader: a SIGTERM from outside has reached the program
    Delivered = 4,  // to the leader: the program's handler has been given the signal `value`
    MayEnd = 5,     // to the leader: member `value` holds a SIGTERM back, and asks whether it still must
    EndNow = 6,     // the answer, if it need not
    AskAgain = 7,   // from a member's own timer
    Leave = 8,      // to a member: the job is no longer this rank's, and it is on its own
    Answer = 9,     // to a member, from its head
    Hold = criu_bridge::kHoldMessage,  // to each thread of a leader, from its image writer
  };

  Kind kind{};
  std::uint64_t value = 0;  // of 56 bits

  sigval packed() const;
  static Message unpack(sigval packed);
};

// The receiver must be known to have the library. The signal ends any other process.
bool send_message(pid_t to, Message message);

}  // namespace process
