// Where nothing is parked and no clock is shifted, syscall() needs no help.
#include <unistd.h>

#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"

long process::pass_on_system_call(long number, const std::array<long, 6>& arguments) {
  const auto [a, b, c, d, e, f] = arguments;
  return CKPT_NEXT(syscall)(number, a, b, c, d, e, f);
}
