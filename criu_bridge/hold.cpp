#include "criu_bridge/hold.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <bit>
#include <csignal>
#include <memory>

#include <utility>
#include "base/error.hpp"
#include "base/words.hpp"
#include "criu_bridge/descriptor_path.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/threads.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

constexpr int kBitsOfDescriptor = 24;

// These show others that the job lives.
bool is_spared(std::string_view name) { return name == "ckpt-control\n" || name == "ckpt-lease\n"; }

}  // namespace

void sit_out_hold(std::uint64_t value) {
  const DescriptorPath flag(static_cast<pid_t>(value >> kBitsOfDescriptor),
                            static_cast<int>(value % (1U << kBitsOfDescriptor)));
  constexpr timespec kBetweenLooks{0, 2'000'000};
  struct stat status {};
  while (arch::system_call(SYS_newfstatat, AT_FDCWD, flag.text(), &status, 0) == 0 && S_ISDIR(status.st_mode))
    arch::system_call(SYS_nanosleep, &kBetweenLooks, nullptr);
}

Hold::Hold(pid_t rank)
    : rank_(rank),
      directory_(::open("/proc", O_PATH | O_CLOEXEC)),
      other_(::open("/proc/self/stat", O_PATH | O_CLOEXEC)),
      flag_(::fcntl(other_.get(), F_DUPFD_CLOEXEC, 0)) {
  if (!directory_ || !flag_) base::fail_errno("cannot prepare to hold the rank");
}

void Hold::apply() {
  if (!std::exchange(is_on_, true)) ::dup3(directory_.get(), flag_.get(), O_CLOEXEC);
  const auto value =
      static_cast<std::uint64_t>(arch::system_call(SYS_gettid) << kBitsOfDescriptor | flag_.get());
  siginfo_t message{};
  message.si_code = SI_QUEUE;
  message.si_value = std::bit_cast<sigval>(value << 8 | kHoldMessage);
  const std::string tasks = fmt::format("/proc/{}/task", rank_);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(tasks.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    const auto thread = static_cast<pid_t>(base::to_number(entry->d_name));
    if (thread == 0 || told_.contains(thread)) continue;
    if (is_spared(platform::read_kernel_file(fmt::format("{}/{}/comm", tasks, thread))) ||
        arch::system_call(SYS_rt_tgsigqueueinfo, rank_, thread, platform::glibc::kSetuidSignal, &message) ==
            0) {
      told_.insert(thread);
    }
  }
}

void Hold::lift() {
  if (std::exchange(is_on_, false)) ::dup3(other_.get(), flag_.get(), O_CLOEXEC);
  told_.clear();
}

}  // namespace criu_bridge
