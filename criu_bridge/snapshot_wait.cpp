// Runs in the snapshot: async-signal-safe, and raw system calls only, since the library interposes libc's.
#include "criu_bridge/snapshot_wait.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstring>
#include <string_view>

#include "criu_bridge/page_window.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/threads.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

constexpr std::uint64_t kAllSignals = ~std::uint64_t{0};
constexpr int kUnregisterSequences = 1;  // RSEQ_FLAG_UNREGISTER

// Global, since it arrives with a signal, deep inside the fork that made the snapshot.
constinit std::uint64_t last_wake_key = 0;

void set_name(const char* name) { ::syscall(SYS_prctl, PR_SET_NAME, name, 0, 0, 0); }

bool is_anonymous_huge(std::string_view line) {
  return platform::name_before_deletion(line).value_or("").ends_with(" /anon_hugepage");
}

// Copies one line of /proc/self/maps into anonymous memory, which can then take its place.
class MappingCopy {
 public:
  explicit MappingCopy(std::string_view line) : line_(line) {
    std::uintptr_t end = 0;
    const char* next = std::from_chars(line.begin(), line.end(), start_, 16).ptr + 1;
    modes_ = std::from_chars(next, line.end(), end, 16).ptr + 1;
    size_ = end - start_;
    copy_ = ::syscall(SYS_mmap, 0, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                      -1, 0);
  }
  MappingCopy(const MappingCopy&) = delete;
  MappingCopy& operator=(const MappingCopy&) = delete;
  ~MappingCopy() {
    if (copy_ != -1) ::syscall(SYS_munmap, copy_, size_);
    ::syscall(SYS_close, memory_);
  }

  // Pages beyond the end of the file cannot be read, and the program would fault there. It still does.
  void replace_file() {
    if (copy_ == -1 || memory_ < 0) return;
    const std::size_t readable = read(0, size_);
    if (readable == size_ || is_end_of_file(readable)) replace(readable);
  }

  // Reading a page that was never touched would take one from the pool, or fail if that is empty.
  void replace_huge_pages() {
    if (copy_ == -1 || memory_ < 0) return;
    for (std::size_t offset = 0; offset < size_; offset += arch::kSmallestHugePage) {
      unsigned char resident = 1;
      ::syscall(SYS_mincore, start_ + offset, 1, &resident);
      if ((resident & 1) == 0 && is_anonymous_huge(line_)) continue;
      if (read(offset, arch::kSmallestHugePage) != arch::kSmallestHugePage && (resident & 1) != 0) return;
    }
    replace(size_);
  }

 private:
  // Through /proc, pages that are protected can be read, and those that cannot be read do not fault.
  std::size_t read(std::size_t offset, std::size_t size) const {
    std::size_t done = 0;
    for (long got = 0; done < size; done += static_cast<std::size_t>(got)) {
      got = ::syscall(SYS_pread64, memory_, copy_ + offset + done, size - done, start_ + offset + done);
      if (got <= 0) break;
    }
    return done;
  }

  // Only root may ask for the size of a deleted file. But code lies within it, and nothing follows its end.
  bool is_end_of_file(std::size_t offset) const {
    std::array<char, 64> path{"/proc/self/map_files/"};
    char* next = std::to_chars(path.data() + std::strlen(path.data()), path.end() - 1, start_, 16).ptr;
    *next++ = '-';
    std::to_chars(next, path.end(), start_ + size_, 16);
    std::size_t first = 0;
    std::from_chars(modes_ + sizeof "rwxp", line_.end(), first, 16);
    struct stat status {};
    if (::syscall(SYS_newfstatat, AT_FDCWD, path.data(), &status, 0) == 0)
      return first + offset >= static_cast<std::size_t>(status.st_size);
    for (std::size_t step = arch::kPageSize; offset + step < size_; step *= 2) {
      if (read(offset + step, 1) != 0) return false;
    }
    return modes_[2] != 'x' && read(size_ - 1, 1) == 0;
  }

  void replace(std::size_t accessible) {
    const int protection = (modes_[0] == 'r' ? PROT_READ : 0) | (modes_[1] == 'w' ? PROT_WRITE : 0) |
                           (modes_[2] == 'x' ? PROT_EXEC : 0);
    if (::syscall(SYS_mprotect, copy_, size_, protection) != 0 ||
        ::syscall(SYS_mremap, copy_, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, start_) == -1) {
      return;
    }
    copy_ = -1;
    ::syscall(SYS_mprotect, start_ + accessible, size_ - accessible, PROT_NONE);
  }

  std::string_view line_;
  const char* modes_;
  std::uintptr_t start_ = 0;
  std::size_t size_;
  long copy_;
  long memory_ = ::syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY);
};

// A program or library that was rebuilt or upgraded under the running job has no path left. Without root,
// neither CRIU nor the image writer could read it.
void detach_from_deleted_files() {
  platform::for_each_line<5 * arch::kPageSize>("/proc/self/maps", [](std::string_view line) {
    if (!is_private_and_deleted(line)) return;
    is_anonymous_huge(line) ? MappingCopy(line).replace_huge_pages() : MappingCopy(line).replace_file();
  });
}

// There a CRIU without any privilege may dump this process, and the writer may arrange what CRIU sees.
bool enter_user_namespace() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  return ::syscall(SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
         ::syscall(SYS_capset, &header, none.data()) == 0;
}

struct Order {
  std::uint64_t value;
  pid_t sender;
};

Order next_order() {
  while (true) {
    siginfo_t signal{};
    if (::syscall(SYS_rt_sigtimedwait, &kAllSignals, &signal, nullptr, sizeof kAllSignals) == kOrderSignal &&
        signal.si_code == SI_QUEUE) {
      return {reinterpret_cast<std::uintptr_t>(signal.si_value.sival_ptr), signal.si_pid};
    }
  }
}

}  // namespace

// NFS keeps a deleted file that is in use under a name of this form, until its last user is gone.
bool is_private_and_deleted(std::string_view line) {
  return (platform::name_before_deletion(line) || line.substr(line.rfind('/') + 1).starts_with(".nfs0")) &&
         line[line.find(' ') + std::strlen("rwxp")] == 'p';
}

void copy_huge_pages(std::string_view line) { MappingCopy(line).replace_huge_pages(); }

void wait_for_writer() { next_order(); }

void wait_for_restore() {
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &kAllSignals, nullptr, sizeof kAllSignals);
  std::array<char, 16> name{};
  ::syscall(SYS_prctl, PR_GET_NAME, name.data(), 0, 0, 0);
  ::syscall(SYS_chdir, "/");
  ::syscall(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);  // for Yama: CRIU is not an ancestor
  // Before Linux 5.13 CRIU cannot dump a thread that has them. The restored one registers them again.
  platform::glibc::register_restartable_sequences(kUnregisterSequences);
  detach_from_deleted_files();
  set_name(kNameWhenServing);
  Order order = next_order();
  for (; order.value < kLeastWakeKey; order = next_order()) {
    if (order.value < kServePages) {
      set_name(enter_user_namespace() ? kNameWhenEntered : kNameWhenRefused);
    } else {
      serve_pages(order.sender, static_cast<int>(order.value - kServePages));
      set_name(kNameWhenReady);
    }
  }
  last_wake_key = order.value;
  set_name(name.data());
}

std::uint64_t wake_key() { return last_wake_key; }

}  // namespace criu_bridge
