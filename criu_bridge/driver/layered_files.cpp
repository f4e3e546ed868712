#include "criu_bridge/driver/layered_files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <map>

#include "base/error.hpp"
#include "base/paths.hpp"
#include "base/scope_exit.hpp"
#include "base/scoped_fd.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

// The line of a mapped file: "START-END MODES OFFSET MAJOR:MINOR INODE   PATH".
struct FileLine {
  base::Range range;
  std::string_view head;
  std::string_view numbers;  // the device and the inode
  std::string_view path;
};

std::optional<FileLine> parse_file_line(std::string_view line) {
  const std::optional<platform::Mapping> mapping = platform::parse_mapping(line);
  if (!mapping || !mapping->path.starts_with('/')) return std::nullopt;
  const std::size_t colon = line.find(':');
  const std::size_t start = line.rfind(' ', colon) + 1;
  const std::size_t end = line.find(' ', line.find(' ', colon) + 1);
  return FileLine{mapping->range, line.substr(0, start), line.substr(start, end - start), mapping->path};
}

std::string numbers_by_stat(const base::Status& status) {
  return fmt::format("{:02x}:{:02x} {}", major(status.st_dev), minor(status.st_dev), status.st_ino);
}

std::string numbers_once_mapped(int fd) {
  void* const page = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
  if (page == MAP_FAILED) return "";
  const base::ScopeExit unmap([page] { ::munmap(page, 1); });
  const std::string maps = platform::read_kernel_file("/proc/self/maps");
  for (std::string_view rest = maps; !rest.empty();) {
    const std::optional<FileLine> line = parse_file_line(platform::take_line(rest));
    if (line && line->range.contains(reinterpret_cast<std::uintptr_t>(page)))
      return std::string(line->numbers);
  }
  return "";
}

std::string numbers_for_criu(const FileLine& line) {
  const std::string path(line.path);
  std::optional<base::Status> status = base::status_of(path);
  if (!status || !S_ISREG(status->st_mode) || numbers_by_stat(*status) == line.numbers)
    return std::string(line.numbers);
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  status = base::status_of(file.get());
  return status && numbers_once_mapped(file.get()) == line.numbers ? numbers_by_stat(*status)
                                                                   : std::string(line.numbers);
}

class NewIdentities {
 public:
  std::string of(const std::string& listing) {
    std::string text;
    for (std::string_view rest = listing; !rest.empty(); text += '\n') {
      const std::string_view whole = platform::take_line(rest);
      const std::optional<FileLine> line = parse_file_line(whole);
      if (!line) {
        text += whole;
        continue;
      }
      const auto [known, is_new] = numbers_.try_emplace(fmt::format("{}{}", line->numbers, line->path));
      if (is_new) known->second = numbers_for_criu(*line);
      text.append(line->head)
          .append(known->second)
          .append(whole.substr(line->head.size() + line->numbers.size()));
    }
    return text;
  }

 private:
  std::map<std::string, std::string> numbers_;
};

}  // namespace

std::optional<std::string> mappings_as_stat_shows_them(pid_t snapshot) {
  NewIdentities renumbering;
  // Unlike smaps, this costs no walk through the page tables.
  const std::string maps = platform::read_kernel_file(fmt::format("/proc/{}/maps", snapshot));
  if (renumbering.of(maps) == maps) return std::nullopt;
  const std::string smaps = platform::read_kernel_file(fmt::format("/proc/{}/smaps", snapshot));
  // CRIU would dump only what a listing that is cut short names.
  const auto count = [](std::string_view listing) {
    int mappings = 0;
    while (!listing.empty()) mappings += platform::parse_mapping(platform::take_line(listing)) ? 1 : 0;
    return mappings;
  };
  if (count(smaps) != count(maps)) base::fail("cannot read the snapshot's mappings");
  return renumbering.of(smaps);
}

}  // namespace criu_bridge
