#include "files/programs/executables.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/paths.hpp"
#include "base/scoped_fd.hpp"
#include "platform/elf_file.hpp"
#include "platform/processes.hpp"

namespace files {
namespace {

constexpr int kMostInterpreters = 4;
// Linkers put the program headers and the notes here.
constexpr std::size_t kHeadSize = 4096;

// Python runs the first to find libraries, and ldd the second.
bool is_harmless(std::string_view name) {
  return name.starts_with("ldconfig") || name.starts_with("ld-linux");
}

bool gains_privileges(const std::string& path) {
  base::Status status{};
  if (::stat(path.c_str(), &status) != 0) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != ::getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != ::getgid()) ||
         (::getuid() != 0 && ::getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

std::string head_of(const std::string& path) {
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  std::string head(kHeadSize, '\0');
  head.resize(
      static_cast<std::size_t>(std::max<ssize_t>(::pread(file.get(), head.data(), head.size(), 0), 0)));
  return head;
}

const char* why_not_in(platform::ProgramKind kind) {
  if (kind == platform::ProgramKind::ThirtyTwoBit) return "it is a 32-bit program";
  if (kind == platform::ProgramKind::Static) return "it is linked statically";
  return kind == platform::ProgramKind::Go ? "Go makes its system calls itself" : "";
}

}  // namespace

std::string find_in_path(const std::string& name, std::optional<std::string_view> directories) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string_view directory : base::split(directories.value_or("/bin:/usr/bin"), ":")) {
    std::string path = fmt::format("{}/{}", directory, name);
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  return name;  // an empty entry stands for the working directory
}

std::string why_no_preload(const std::string& path) {
  std::string program = path;
  for (int depth = 0; depth < kMostInterpreters && !is_harmless(base::name_of(program)); ++depth) {
    const std::string head = head_of(program);
    if (!head.starts_with("#!")) {
      if (gains_privileges(program)) return "it gains privileges";
      return why_not_in(platform::kind_of_program(head));
    }
    const std::vector<std::string_view> words = base::split(std::string_view(head).substr(2), " \t\n");
    if (words.empty()) break;
    program = words.front();
  }
  return {};
}

}  // namespace files
