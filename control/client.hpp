// How the ckptpmpi command talks to a running job. `contact` is the text of Plane::contact(). Each call
// throws base::Error if the job cannot be reached or stops answering.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "base/clock.hpp"
#include "control/attempt.hpp"

namespace control {

Status ask_status(std::string_view contact);

// Returns once the checkpoint is durable or given up. Calls `progress` a few times a second until then.
Result ask_checkpoint(std::string_view contact, bool stop,
                      const std::function<void(const Status&)>& progress);

struct Ending {
  Result result;
  bool ranks_were_signalled = false;  // a SIGTERM has reached the job by another way too
};

// Like ask_checkpoint(), before the caller passes a SIGTERM on. The ranks then do not hold that one back.
Ending ask_ending(std::string_view contact, const std::function<void(const Status&)>& progress);
// Gives that checkpoint up, for a second SIGTERM.
void hurry_ending(std::string_view contact);

// What is left of the job's allocation; nothing if it has no limit.
void tell_time_left(std::string_view contact, std::optional<base::Seconds> left);

}  // namespace control
