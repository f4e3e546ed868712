// Runs in the snapshot: async-signal-safe, and raw system calls only, since the library interposes libc's.
#include "criu_bridge/snapshot_wait.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <string_view>

namespace criu_bridge {
namespace {

constexpr std::uint64_t kAllSignals = ~std::uint64_t{0};

constinit std::uint64_t last_wake_key = 0;

void set_name(const char* name) { ::syscall(SYS_prctl, PR_SET_NAME, name, 0, 0, 0); }

// Puts anonymous memory with the same contents in the place of one line of /proc/self/maps.
void detach_from_file(std::string_view line) {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  const char* next = std::from_chars(line.begin(), line.end(), start, 16).ptr + 1;
  const char* modes = std::from_chars(next, line.end(), end, 16).ptr + 1;
  if (modes[3] != 'p') return;
  const std::size_t size = end - start;
  const long copy = ::syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (copy == -1) return;  // CRIU then names the mapping
  // Through /proc, pages that are protected can be read, and those beyond the end of the file do not fault.
  const long memory = ::syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY);
  if (memory < 0) return;
  for (std::size_t done = 0; done < size;) {
    const long got = ::syscall(SYS_pread64, memory, copy + done, size - done, start + done);
    if (got <= 0) break;
    done += static_cast<std::size_t>(got);
  }
  ::syscall(SYS_close, memory);
  const int protection = (modes[0] == 'r' ? PROT_READ : 0) | (modes[1] == 'w' ? PROT_WRITE : 0) |
                         (modes[2] == 'x' ? PROT_EXEC : 0);
  if (::syscall(SYS_mprotect, copy, size, protection) != 0) return;
  ::syscall(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
}

// NFS keeps a deleted file that is in use under a name of this form, until its last user is gone.
bool is_deleted(std::string_view line) {
  return line.ends_with(" (deleted)") || line.substr(line.rfind('/') + 1).starts_with(".nfs0");
}

// A program or library that was rebuilt or upgraded under the running job has no path left. Without root,
// neither CRIU nor the image writer could read it.
void detach_from_deleted_files() {
  static std::array<char, 20480> text;
  const long maps = ::syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY);
  if (maps < 0) return;
  std::size_t kept = 0;
  for (long got = 0; (got = ::syscall(SYS_read, maps, text.data() + kept, text.size() - kept)) > 0;) {
    std::string_view rest(text.data(), kept + static_cast<std::size_t>(got));
    for (std::size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
      if (is_deleted(rest.substr(0, end))) detach_from_file(rest.substr(0, end));
    }
    kept = rest.size();
    std::memmove(text.data(), rest.data(), kept);
  }
  ::syscall(SYS_close, maps);
}

// There a CRIU without any privilege may dump this process.
bool enter_user_namespace() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  return ::syscall(SYS_unshare, CLONE_NEWUSER) == 0 && ::syscall(SYS_capset, &header, none.data()) == 0;
}

std::uint64_t next_order() {
  while (true) {
    siginfo_t signal{};
    if (::syscall(SYS_rt_sigtimedwait, &kAllSignals, &signal, nullptr, sizeof kAllSignals) == kOrderSignal &&
        signal.si_code == SI_QUEUE) {
      return reinterpret_cast<std::uintptr_t>(signal.si_value.sival_ptr);
    }
  }
}

}  // namespace

void wait_for_writer() { next_order(); }

void wait_for_restore() {
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &kAllSignals, nullptr, sizeof kAllSignals);
  std::array<char, 16> name{};
  ::syscall(SYS_prctl, PR_GET_NAME, name.data(), 0, 0, 0);
  ::syscall(SYS_chdir, "/");
  ::syscall(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);  // for Yama: CRIU is not an ancestor
  detach_from_deleted_files();
  set_name(kNameWhenReady);
  while ((last_wake_key = next_order()) <= kEnterUserNamespace) {
    set_name(enter_user_namespace() ? kNameWhenEntered : kNameWhenRefused);
  }
  set_name(name.data());
}

std::uint64_t wake_key() { return last_wake_key; }

}  // namespace criu_bridge
