#include "files/programs/executables.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>

#include "base/paths.hpp"
#include "base/scoped_fd.hpp"
#include "journal/undo_log.hpp"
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

std::string_view why_not_in_elf(std::string_view head) {
  const auto header = journal::from_bytes<ElfW(Ehdr)>(head.substr(0, sizeof(ElfW(Ehdr))));
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return "it is a 32-bit program";
  if (header.e_phoff + header.e_phnum * sizeof(ElfW(Phdr)) > head.size()) return {};
  bool has_loader = false;
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = journal::from_bytes<ElfW(Phdr)>(
        head.substr(header.e_phoff + index * sizeof(ElfW(Phdr)), sizeof(ElfW(Phdr))));
    has_loader = has_loader || segment.p_type == PT_INTERP;
  }
  if (!has_loader) return "it is linked statically";
  // The type and the name of the note that holds Go's build id.
  constexpr std::string_view kGoNote("\4\0\0\0Go\0\0", 8);
  return head.find(kGoNote) != std::string_view::npos ? "Go makes its system calls itself" : "";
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
      return std::string(head.starts_with(ELFMAG) ? why_not_in_elf(head) : "");
    }
    const std::vector<std::string_view> words = base::split(std::string_view(head).substr(2), " \t\n");
    if (words.empty()) break;
    program = words.front();
  }
  return {};
}

}  // namespace files
