#include "platform/kernel.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <utility>

#include "base/error.hpp"
#include "platform/arch.hpp"

namespace platform {
namespace {

// Old headers lack these. They are the same on all processors.
constexpr long kPidfdOpenCall = 434;
constexpr long kCloseRangeCall = 436;
constexpr int kCheckpointCapability = 40;

bool proc_has(const char* path) { return arch::system_call(SYS_faccessat, AT_FDCWD, path, F_OK) == 0; }

}  // namespace

// A call that exists rejects these arguments, and does nothing.
void require_capable_kernel() {
  std::string lacking;
  const auto need = [&](const char* what, bool is_there) {
    if (!is_there) lacking.append(lacking.empty() ? "" : ", ").append(what);
  };
  need("close_range", arch::system_call(kCloseRangeCall, 1, 0, 0) == -EINVAL);
  need("pidfd_open", arch::system_call(kPidfdOpenCall, 0, 0) == -EINVAL);
  need("CAP_CHECKPOINT_RESTORE", arch::system_call(SYS_prctl, PR_CAPBSET_READ, kCheckpointCapability) >= 0);
  need("CONFIG_CHECKPOINT_RESTORE", proc_has("/proc/self/timers"));
  need("CONFIG_PROC_CHILDREN", proc_has("/proc/thread-self/children"));
  if (lacking.empty()) return;
  if (kernel_is_at_least(5, 9) && arch::system_call(SYS_prctl, PR_GET_SECCOMP) > 0) {
    base::fail("a seccomp filter keeps the job from using {}. Run it without the filter", lacking);
  }
  base::fail(
      "Linux {} lacks {}, which process images need. Use Linux 5.9 or later with CONFIG_CHECKPOINT_RESTORE, "
      "or let the program "
      "save its data with <ckptpmpi/data.h>",
      kernel_release(), lacking);
}

std::string kernel_release() {
  utsname names{};
  ::uname(&names);
  return names.release;
}

bool kernel_is_at_least(unsigned major, unsigned minor) {
  const std::string release = kernel_release();
  const char* const end = release.data() + release.size();
  std::pair<unsigned, unsigned> version;
  const char* const dot = std::from_chars(release.data(), end, version.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, version.second);
  return version >= std::pair(major, minor);
}

}  // namespace platform
