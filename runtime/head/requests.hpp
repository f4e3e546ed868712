// What a member asks of its head. A request is the value of a queued signal, and the answer a message
// (process/threads/messages.hpp). Both are in the image if a cut falls between them.
//
// A member that is started after an upgrade has a newer library than its head, so the numbers stay.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace runtime {

enum class Request : std::uint8_t {
  Lead = 1,        // it is about to start MPI. The answer is a Lease
  Done = 2,        // having led, it exits with 0. There is no answer
  Checkpoint = 3,  // the answer is what ckpt_checkpoint() returns
  Dismiss = 4,     // it launches ranks, or saves itself. The answer is 0
};

inline constexpr int kRequestSignal = 64;

struct Asked {
  Request request{};
  pid_t member = 0;  // as the application sees it, which a restart does not change
};

struct Lease {
  bool is_granted = false;
  std::uint64_t milliseconds_since_launch = 0;

  std::int64_t packed() const {
    return is_granted ? static_cast<std::int64_t>(milliseconds_since_launch) : -1;
  }
  static Lease unpack(std::int64_t answer) { return {answer >= 0, static_cast<std::uint64_t>(answer)}; }
};

// In a member. The first waits at safe points, so it may return in a restored process. Both throw
// base::Error.
std::int64_t ask_head(Request request);
void tell_head(Request request);
// Async-signal-safe.
void take_answer_of_head(std::uint64_t answer);
void forget_requests_after_fork();

// In the head.
Asked request_in(std::uint64_t value);
void answer(pid_t member, std::int64_t value);

// A process on another host asks for the dismissal by making this file.
std::string note_of_dismissal(const std::string& dir, std::uint64_t mark);

}  // namespace runtime
