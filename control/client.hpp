// How the ckptpmpi command talks to a running job. `contact` is the text of Plane::contact(). Each call
// throws base::Error if the job cannot be reached or stops answering.
#pragma once

#include <functional>
#include <string_view>

#include "control/attempt.hpp"

namespace control {

Status ask_status(std::string_view contact);

// Returns once the checkpoint is durable or given up. Calls `progress` a few times a second until then.
Result ask_checkpoint(std::string_view contact, bool stop,
                      const std::function<void(const Status&)>& progress);

}  // namespace control
