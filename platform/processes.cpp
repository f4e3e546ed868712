#include "platform/processes.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cctype>
#include <memory>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"

namespace platform {
namespace {

constexpr std::size_t kParentField = 4;
constexpr std::size_t kExitSignalField = 38;

// Numbered as in proc(5). The second field is the command, which may hold anything.
int stat_field(int pid, std::size_t field) {
  const std::string text = read_kernel_file(fmt::format("/proc/{}/stat", pid));
  const auto fields = base::split(std::string_view(text).substr(text.rfind(')') + 1), " ");
  return field - 3 < fields.size() ? static_cast<int>(base::to_number(fields[field - 3])) : 0;
}

}  // namespace

std::vector<int> numbers_in(const std::string& directory) {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(directory.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    if (std::isdigit(static_cast<unsigned char>(entry->d_name[0])) != 0)
      numbers.push_back(static_cast<int>(base::to_number(entry->d_name)));
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<int> open_descriptors() {
  std::vector<int> numbers = numbers_in("/proc/self/fd");
  if (numbers.empty()) base::fail("cannot list the open files: /proc is not mounted");
  std::erase_if(numbers, [](int fd) { return ::fcntl(fd, F_GETFD) < 0; });  // the listing's own
  return numbers;
}

int parent_process(int pid) { return stat_field(pid, kParentField); }

std::set<base::FileId> printed_files() {
  std::set<base::FileId> files;
  for (int pid = ::getpid(); pid > 0; pid = parent_process(pid)) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      const base::ScopedFd stream(::open(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), O_PATH | O_CLOEXEC));
      const std::optional<base::Status> status = base::status_of(stream.get());
      if (status && S_ISREG(status->st_mode)) files.insert(base::id_of(*status));
    }
  }
  return files;
}

std::vector<int> child_processes() {
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  std::vector<int> children;
  for (const int thread : numbers_in("/proc/self/task")) {
    const std::string text = read_kernel_file(fmt::format("/proc/self/task/{}/children", thread));
    for (const std::string_view word : base::split(text, " \n")) {
      const auto pid = static_cast<int>(base::to_number(word));
      if (stat_field(pid, kExitSignalField) == SIGCHLD) children.push_back(pid);
    }
  }
  return children;
}

std::string process_name(int pid) {
  const std::string name = read_kernel_file(fmt::format("/proc/{}/comm", pid));
  return name.substr(0, name.find('\n'));
}

}  // namespace platform
