// note_signal() and note_termination() run in a signal handler: keep them async-signal-safe.
#include "control/doorbell.hpp"

#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <atomic>

#include "base/error.hpp"
#include "control/plane.hpp"

namespace control {
namespace {

// Both name a process, since a forked or restored copy inherits them but not the control thread.
struct alignas(8) Bell {
  int pid = 0;
  int fd = -1;
};
constinit std::atomic<Bell> bell{Bell{}};
constinit std::atomic<int> signalled_pid = 0;
constinit std::atomic<int> terminations = 0;
// Handlers that may be about to write to the bell's descriptor, which must not be closed and reused under
// them.
constinit std::atomic<int> ringing = 0;

int kernel_pid() { return static_cast<int>(::syscall(SYS_getpid)); }

void withdraw(Bell own) { bell.compare_exchange_strong(own, Bell{}); }

// Returns false if this process has no bell.
bool ring_from_handler() {
  const int saved = errno;
  ++ringing;
  const Bell current = bell;
  const bool is_ours = current.pid == kernel_pid();
  if (is_ours) ::eventfd_write(current.fd, 1);
  --ringing;
  errno = saved;
  return is_ours;
}

}  // namespace

void note_signal() {
  signalled_pid = kernel_pid();
  ring_from_handler();
}

bool note_termination(bool again) {
  terminations |= again ? Doorbell::kSecond : Doorbell::kFirst;
  return ring_from_handler();
}

Doorbell::Doorbell() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), pid_(kernel_pid()) {
  if (!fd_) base::fail_errno("cannot make an eventfd for the control thread");
  terminations = 0;
  bell = Bell{pid_, fd_.get()};
}

Doorbell::~Doorbell() {
  withdraw({pid_, fd_.get()});
  if (ringing > 0) fd_.release();
}

void Doorbell::ring() const { ::eventfd_write(fd_.get(), 1); }

void Doorbell::silence() const {
  eventfd_t rings = 0;
  ::eventfd_read(fd_.get(), &rings);
}

bool Doorbell::take_signal() { return signalled_pid.exchange(0) == kernel_pid(); }

int Doorbell::take_terminations() { return terminations.exchange(0); }

void Doorbell::disown() {
  withdraw({pid_, fd_.release()});
  int old_pid = pid_;
  signalled_pid.compare_exchange_strong(old_pid, 0);
}

}  // namespace control
