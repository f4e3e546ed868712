// note_signal() and note_termination() run in a signal handler: keep them async-signal-safe.
#include "control/doorbell.hpp"

#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <atomic>

#include "base/error.hpp"
#include "control/plane.hpp"

namespace control {
namespace {

struct alignas(8) Bell {
  int pid = 0;
  int fd = -1;
};

// Global, since signal handlers need it. The first two name a process, because a forked or restored copy
// inherits them but not the control thread.
struct HandlerState {
  std::atomic<Bell> bell{Bell{}};
  std::atomic<int> signalled_pid = 0;
  std::atomic<int> terminations = 0;
  // Handlers that may be about to write to the bell's descriptor, which must not be closed and reused under
  // them.
  std::atomic<int> ringing = 0;
};
constinit HandlerState handler_state;

int kernel_pid() { return static_cast<int>(::syscall(SYS_getpid)); }

void withdraw(Bell own) { handler_state.bell.compare_exchange_strong(own, Bell{}); }

// Returns false if this process has no bell.
bool ring_from_handler() {
  const int saved = errno;
  ++handler_state.ringing;
  const Bell current = handler_state.bell;
  const bool is_ours = current.pid == kernel_pid();
  if (is_ours) ::eventfd_write(current.fd, 1);
  --handler_state.ringing;
  errno = saved;
  return is_ours;
}

}  // namespace

void note_signal() {
  handler_state.signalled_pid = kernel_pid();
  ring_from_handler();
}

bool note_termination(bool again) {
  handler_state.terminations |= again ? Doorbell::kSecond : Doorbell::kFirst;
  return ring_from_handler();
}

Doorbell::Doorbell() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), pid_(kernel_pid()) {
  if (!fd_) base::fail_errno("cannot make an eventfd for the control thread");
  handler_state.terminations = 0;
  handler_state.bell = Bell{pid_, fd_.get()};
}

Doorbell::~Doorbell() {
  withdraw({pid_, fd_.get()});
  if (handler_state.ringing > 0) fd_.release();
}

void Doorbell::ring() const { ::eventfd_write(fd_.get(), 1); }

void Doorbell::silence() const {
  eventfd_t rings = 0;
  ::eventfd_read(fd_.get(), &rings);
}

bool Doorbell::take_signal() { return handler_state.signalled_pid.exchange(0) == kernel_pid(); }

int Doorbell::take_terminations() { return handler_state.terminations.exchange(0); }

void Doorbell::disown() {
  withdraw({pid_, fd_.release()});
  int old_pid = pid_;
  handler_state.signalled_pid.compare_exchange_strong(old_pid, 0);
}

}  // namespace control
