#include "criu_bridge/lineage.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "backend/family/families.hpp"
#include "base/launcher.hpp"
#include "criu_bridge/child.hpp"

namespace criu_bridge {
namespace {

// One launcher may be started by another, and then has a rank's variable itself.
bool is_daemon(std::string_view name) {
  return family::lists(&family::Facts::daemons, name) || name == "slurmstepd" || name == "palsd" ||
         name == "flux-shell";
}

// Beginnings of names.
constexpr auto kMereWaiters =
    std::to_array<std::string_view>({"ckptpmpi", "apptainer", "singularity", "starter"});
constexpr auto kMereWaitersInFull =
    std::to_array<std::string_view>({"time", "timeout", "strace", "ltrace", "perf", "unshare", "flock",
                                     "setsid", "bwrap", "sinit", "appinit"});

constexpr const char* kFreshStart = "ckptpmpi-fresh-start";

// In a directory of a process, which may be gone.
std::vector<std::string> paths_in(const std::string& path) {
  std::vector<std::string> paths;
  DIR* dir = ::opendir(path.c_str());
  if (dir == nullptr) return paths;
  while (const dirent* entry = ::readdir(dir)) {
    if (entry->d_name[0] != '.') paths.push_back(fmt::format("{}/{}", path, entry->d_name));
  }
  ::closedir(dir);
  return paths;
}

}  // namespace

bool Lineage::includes(pid_t pid) const { return pid == daemon || std::ranges::count(wrappers, pid) != 0; }

std::vector<pid_t> Lineage::scripts() const {
  std::vector<pid_t> found = wrappers;
  std::erase_if(found, [](pid_t pid) {
    const std::string name = program_name(pid);
    return std::ranges::count(kMereWaitersInFull, name) != 0 ||
           std::ranges::any_of(kMereWaiters, [&](std::string_view start) { return name.starts_with(start); });
  });
  return found;
}

Lineage own_lineage() {
  const int rank = base::launch_place().rank;
  Lineage lineage{{}, static_cast<pid_t>(::syscall(SYS_getppid))};
  while (lineage.daemon > 0 && rank_of(lineage.daemon) == rank && !is_daemon(program_name(lineage.daemon))) {
    lineage.wrappers.push_back(lineage.daemon);
    lineage.daemon = parent_of(lineage.daemon);
  }
  return lineage;
}

base::ScopedFd mark_fresh_start() {
  return base::ScopedFd(static_cast<int>(::syscall(SYS_memfd_create, kFreshStart, MFD_CLOEXEC)));
}

bool has_mark_of_fresh_start(pid_t pid) {
  return std::ranges::any_of(paths_in(fmt::format("/proc/{}/fd", pid)), [](const std::string& fd) {
    return read_link(fd).starts_with(fmt::format("/memfd:{}", kFreshStart));
  });
}

std::optional<int> rank_of(pid_t pid) {
  const std::string_view variable = base::launch_place().variable;
  if (variable.empty()) return std::nullopt;
  const std::string environment = '\0' + read_proc(fmt::format("/proc/{}/environ", pid));
  const std::string key = '\0' + fmt::format("{}=", variable);
  const std::size_t place = environment.find(key);
  if (place == std::string::npos) return std::nullopt;
  return static_cast<int>(std::strtol(&environment[place + key.size()], nullptr, 10));
}

std::string program_name(pid_t pid) {
  const std::string program = read_link(fmt::format("/proc/{}/exe", pid));
  if (!program.empty()) return program.substr(program.rfind('/') + 1);
  const std::string line = read_proc(fmt::format("/proc/{}/comm", pid));
  return line.substr(0, line.find('\n'));
}

std::vector<pid_t> children_of(pid_t pid) {
  std::vector<pid_t> children;
  for (const std::string& thread : paths_in(fmt::format("/proc/{}/task", pid))) {
    const std::string text = read_proc(thread + "/children");
    char* next = nullptr;
    for (const char* rest = text.c_str(); const long child = std::strtol(rest, &next, 10); rest = next) {
      children.push_back(static_cast<pid_t>(child));
    }
  }
  return children;
}

std::vector<pid_t> family_of(pid_t pid) {
  std::vector<pid_t> family{pid};
  for (std::size_t next = 0; next < family.size(); ++next) {
    for (const pid_t child : children_of(family[next])) family.push_back(child);
  }
  return family;
}

// Raw system calls only, since the library interposes libc's.
pid_t parent_of(pid_t pid) {
  std::array<char, 128> text{"/proc/"};
  std::string_view("/stat").copy(std::to_chars(text.data() + 6, text.data() + 20, pid).ptr, 5);
  const long file = ::syscall(SYS_openat, AT_FDCWD, text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const long size = ::syscall(SYS_read, file, text.data(), text.size());
  ::syscall(SYS_close, file);
  const std::string_view line(text.data(),
                              static_cast<std::size_t>(std::max(size, 0L)));  // PID (NAME) S PARENT
  const std::size_t name_end = line.rfind(") ");
  pid_t parent = 0;
  if (name_end != std::string_view::npos && name_end + 4 < line.size())
    std::from_chars(&line[name_end + 4], line.data() + line.size(), parent);
  return parent;
}

bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid > 0) {
    pid = parent_of(pid);
    if (pid == ancestor) return true;
  }
  return false;
}

}  // namespace criu_bridge
