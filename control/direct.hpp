// A plain TCP connection between two ranks, once both ends have shown that they know a token (proof.hpp).
// Unlike the control plane's, these calls block.
#pragma once

#include <cstdint>
#include <optional>

#include "base/clock.hpp"
#include "base/scoped_fd.hpp"
#include "control/address.hpp"

namespace control {

struct Call {
  int from = 0;
  int to = 0;
  std::uint64_t purpose = 0;
};

// Tries each of the addresses once. No descriptor if none leads to that rank.
base::ScopedFd dial_directly(const Address& address, const Token& token, const Call& call,
                             base::Deadline deadline);

struct Answered {
  base::ScopedFd socket;
  Call call;
};
// Takes one connection from `listener`. Nothing if none comes in time, or a stranger does.
std::optional<Answered> answer_directly(int listener, const Token& token, int rank, base::Deadline deadline);

}  // namespace control
