#include "platform/processes.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <memory>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"

namespace platform {
namespace {

// Numbered as in proc(5).
constexpr int kStateField = 3;
constexpr int kParentField = 4;
constexpr int kThreadsField = 20;
constexpr int kStartField = 22;
constexpr int kStackField = 28;
constexpr int kExitSignalField = 38;

std::vector<pid_t> children_of_all(const std::string& tasks) {
  std::vector<pid_t> children;
  for (const int thread : numbers_in(tasks)) {
    for (const pid_t child : children_of_thread(fmt::format("{}/{}", tasks, thread)))
      children.push_back(child);
  }
  return children;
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

ProcessState state_of(pid_t pid) {
  std::array<char, 1024> text{"/proc/"};
  std::string_view("/stat").copy(std::to_chars(text.data() + 6, text.data() + 20, pid).ptr, 5);
  const long file = arch::system_call(SYS_openat, AT_FDCWD, text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const long size = arch::system_call(SYS_read, file, text.data(), text.size());
  arch::system_call(SYS_close, file);
  std::string_view rest(text.data(), static_cast<std::size_t>(std::max(size, 0L)));
  ProcessState state;
  // The second field is the name in brackets, which may hold anything.
  std::size_t end = rest.rfind(") ");
  if (end != std::string_view::npos) ++end;
  for (int field = kStateField; end != std::string_view::npos; ++field, end = rest.find(' ')) {
    rest.remove_prefix(end + 1);
    if (field == kStateField) state.is_zombie = rest.starts_with('Z');
    if (field == kStateField) state.is_busy = rest.starts_with('R') || rest.starts_with('D');
    if (field == kStateField) state.is_stopped = rest.starts_with('T') || rest.starts_with('t');
    if (field == kThreadsField) state.threads = static_cast<int>(base::to_number(rest));
    if (field == kStackField) state.stack_start = base::to_number(rest);
    if (field == kParentField) state.parent = static_cast<pid_t>(base::to_number(rest));
    if (field == kStartField) state.start_time = base::to_number(rest);
    if (field == kExitSignalField) state.exit_signal = static_cast<int>(base::to_number(rest));
  }
  return state;
}

bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid > 0) {
    pid = parent_process(pid);
    if (pid == ancestor) return true;
  }
  return false;
}

std::vector<pid_t> children_of_thread(const std::string& thread) {
  const std::string text = read_kernel_file(thread + "/children");
  std::vector<pid_t> children;
  for (const std::string_view word : base::split(text, " \n"))
    children.push_back(static_cast<pid_t>(base::to_number(word)));
  return children;
}

std::vector<pid_t> children_of(pid_t pid) { return children_of_all(fmt::format("/proc/{}/task", pid)); }

std::vector<pid_t> family_of(pid_t pid) {
  std::vector<pid_t> family{pid};
  for (std::size_t next = 0; next < family.size(); ++next) {
    for (const pid_t child : children_of(family[next])) family.push_back(child);
  }
  return family;
}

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

std::vector<pid_t> child_processes() {
  siginfo_t unused{};
  if (::waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return {};
  std::vector<pid_t> children = children_of_all("/proc/self/task");
  std::erase_if(children, [](pid_t child) { return state_of(child).exit_signal != SIGCHLD; });
  return children;
}

std::string process_name(pid_t pid) {
  const std::string name = read_kernel_file(fmt::format("/proc/{}/comm", pid));
  return name.substr(0, name.rfind('\n'));
}

std::string program_name(pid_t pid) {
  const std::string program = base::link_target(fmt::format("/proc/{}/exe", pid));
  return program.empty() ? process_name(pid) : base::name_of(program);
}

}  // namespace platform
