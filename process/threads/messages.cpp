#include "process/threads/messages.hpp"

#include <sys/syscall.h>

#include <bit>

#include "platform/arch.hpp"
#include "process/threads/thread.hpp"

namespace process {

sigval Message::packed() const { return std::bit_cast<sigval>(value << 8 | static_cast<std::uint8_t>(kind)); }

Message Message::unpack(sigval packed) {
  const auto word = std::bit_cast<std::uint64_t>(packed);
  return {static_cast<Kind>(word & 0xff), word >> 8};
}

bool send_message(pid_t to, Message message) {
  siginfo_t info{};
  info.si_code = SI_QUEUE;
  info.si_value = message.packed();
  return arch::system_call(SYS_rt_sigqueueinfo, to, kParkSignal, &info) == 0;
}

}  // namespace process
