#include "process/files/proc.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "store/disk.hpp"

namespace process::files {
namespace {

constexpr std::size_t kParentField = 4;
constexpr std::size_t kExitSignalField = 38;

// Numbered as in proc(5). The second field is the command, which may hold anything.
int stat_field(int pid, std::size_t field) {
  const std::string text = read_kernel_file(fmt::format("/proc/{}/stat", pid));
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), " ");
  return field - 3 < fields.size() ? static_cast<int>(to_number(fields[field - 3])) : 0;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> words;
  for (std::size_t start = 0;
       (start = text.find_first_not_of(separators, start)) != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(separators, start);
    words.push_back(text.substr(start, end - start));
    start = end;
  }
  return words;
}

std::uint64_t to_number(std::string_view text, int base) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

std::vector<int> open_descriptors() {
  const std::vector<std::string> names = store::entries_of("/proc/self/fd");
  if (names.empty()) base::fail("cannot list the open files: /proc is not mounted");
  std::vector<int> numbers;
  for (const std::string& name : names) {
    const auto fd = static_cast<int>(to_number(name));
    if (::fcntl(fd, F_GETFD) >= 0) numbers.push_back(fd);  // one of them was the listing's own
  }
  std::ranges::sort(numbers);
  return numbers;
}

int parent_process(int pid) { return stat_field(pid, kParentField); }

std::set<FileId> printed_files() {
  std::set<FileId> files;
  for (int pid = ::getpid(); pid > 0; pid = parent_process(pid)) {
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
      const base::ScopedFd stream(::open(fmt::format("/proc/{}/fd/{}", pid, fd).c_str(), O_PATH | O_CLOEXEC));
      const std::optional<Status> status = status_of(stream.get());
      if (status && S_ISREG(status->st_mode)) files.insert(id_of(*status));
    }
  }
  return files;
}

std::vector<int> child_processes() {
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  std::vector<int> children;
  for (const std::string& thread : store::entries_of("/proc/self/task")) {
    const std::string text = read_kernel_file(fmt::format("/proc/self/task/{}/children", thread));
    for (const std::string_view word : split(text, " \n")) {
      const auto pid = static_cast<int>(to_number(word));
      if (stat_field(pid, kExitSignalField) == SIGCHLD) children.push_back(pid);
    }
  }
  return children;
}

std::string process_name(int pid) {
  const std::string name = read_kernel_file(fmt::format("/proc/{}/comm", pid));
  return name.substr(0, name.find('\n'));
}

}  // namespace process::files
