#include "journal/places.hpp"

#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/immortal.hpp"
#include "platform/processes.hpp"

namespace journal {
namespace {

constexpr std::size_t kMostFurtherNames = 4096;

auto& further_names() { return base::immortal<std::map<base::FileId, std::string>, NewName>(); }

// Journals hold resolved paths, so a pattern's leading directories must be resolved too.
std::string resolve_pattern(const std::string& pattern) {
  if (!pattern.starts_with('/') || pattern == "/") return pattern;
  if (auto whole = base::resolve(AT_FDCWD, pattern.c_str(), base::LastLink::Follow)) return *whole;
  return base::joined_path(resolve_pattern(base::parent_of(pattern)), base::name_of(pattern));
}

}  // namespace

std::optional<std::string> current_name(int fd, const base::Status& status) {
  if (status.st_nlink == 0) return std::nullopt;
  std::string path = base::link_target(base::proc_path(fd));
  // NFS gives a removed file such a name for as long as it is open.
  if (base::name_of(path).starts_with(".nfs")) return std::nullopt;
  const auto leads_there = [&](const std::string& name) {
    const std::optional<base::Status> named = base::status_of(name);
    return named && base::id_of(*named) == base::id_of(status);
  };
  if (leads_there(path)) return path;
  const auto other = further_names().find(base::id_of(status));
  if (other != further_names().end() && leads_there(other->second)) return other->second;
  return std::nullopt;
}

void note_new_name(const std::string& path, NewName kind) {
  std::map<base::FileId, std::string>& names = further_names();
  if (kind == NewName::Renamed && names.empty()) return;
  const std::optional<base::Status> status = base::status_of(path);
  if (!status || !S_ISREG(status->st_mode) ||
      (kind == NewName::Renamed && !names.contains(base::id_of(*status))))
    return;
  if (names.size() >= kMostFurtherNames) {
    std::set<base::FileId> open;
    for (const int fd : platform::open_descriptors())
      open.insert(base::id_of(base::status_of(fd).value_or(base::Status{})));
    std::erase_if(names, [&](const auto& name) { return !open.contains(name.first); });
  }
  names[base::id_of(*status)] = path;
}

std::string moved_path(const std::vector<base::PathMapping>& map, const std::string& path) {
  const bool moved_deeper = std::ranges::any_of(map, [&](const base::PathMapping& mapping) {
    return base::is_within(mapping.to, mapping.from) && base::is_within(path, mapping.to);
  });
  return moved_deeper ? path : base::map_path(map, path);
}

bool is_kernel_path(std::string_view path) {
  return base::is_within(path, "/proc") || base::is_within(path, "/sys") ||
         (base::is_within(path, "/dev") && !base::is_within(path, "/dev/shm"));
}

bool is_gpu(std::string_view path, const base::Status& status) {
  if (!S_ISCHR(status.st_mode)) return false;
  const std::string name = base::name_of(path);
  const std::string directory = base::name_of(base::parent_of(path));
  return name.starts_with("nvidia") || name == "kfd" || name == "dxg" || directory == "dri" ||
         directory == "accel";
}

Exclusions::Exclusions(const base::Settings& settings)
    : own_prefix_(base::joined_path(resolve_pattern(settings.dir), "ckptpmpi-")) {
  for (const std::string& pattern : settings.files_exclude) patterns_.push_back(resolve_pattern(pattern));
}

bool Exclusions::contains(const std::string& path) const {
  // A JVM's counters are named after its pid, so by a restart the file may be another JVM's.
  if (is_kernel_path(path) || path.starts_with(own_prefix_) || path.starts_with("/tmp/hsperfdata_"))
    return true;
  return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    return base::is_within(path, pattern) || ::fnmatch(pattern.c_str(), path.c_str(), FNM_LEADING_DIR) == 0;
  });
}

}  // namespace journal
