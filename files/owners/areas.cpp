#include "files/owners/areas.hpp"

#include <sys/sysmacros.h>

#include <algorithm>

#include "base/error.hpp"
#include "platform/processes.hpp"

namespace files {
namespace {

Area area_of(const platform::Mapping& mapping, std::string_view line) {
  const auto words = base::split(line, " :");  // range, rights, offset, major, minor, inode
  const auto hex = [&](std::size_t word) { return base::to_number(words.at(word), 16); };
  const dev_t device = makedev(static_cast<unsigned>(hex(3)), static_cast<unsigned>(hex(4)));
  constexpr std::string_view kNewline = "\\012";
  std::string path(mapping.path);
  for (std::size_t at = 0; (at = path.find(kNewline, at)) != std::string::npos;) {
    path.replace(at, kNewline.size(), "\n");
  }
  return {mapping.range, mapping.protection, hex(2), {device, base::to_number(words.at(5))}, path};
}

}  // namespace

bool Area::is_anonymous() const {
  const std::optional<std::string_view> former = platform::name_before_deletion(path);
  return path.empty() || former == "/dev/zero" || former == "/anon_hugepage" ||
         path.starts_with("[anon_shmem:");
}

std::vector<Area> shared_areas() {
  const std::string text = platform::read_kernel_file("/proc/self/maps");
  std::vector<Area> areas;
  for (const std::string_view line : base::split(text, "\n")) {
    const std::optional<platform::Mapping> mapping = platform::parse_mapping(line);
    if (mapping && mapping->shared) areas.push_back(area_of(*mapping, line));
  }
  return areas;
}

Area area_at(std::uintptr_t address) {
  for (const Area& area : shared_areas()) {
    if (area.range.contains(address)) return area;
  }
  base::fail("/proc/self/maps does not list the shared mapping at {:#x}", address);
}

bool Origin::fits(const Area& area) const {
  if (kind == Kind::Device) return true;  // a driver may put another file behind the mapping
  if (kind == Kind::Anonymous) return area.is_anonymous();
  if (kind == Kind::SystemV) return area.is_system_v() && area.file.inode == file.inode;
  if (kind == Kind::Foreign && file.inode == 0) return true;
  return area.file.inode == file.inode;
}

void Origins::set(std::uintptr_t start, const Origin& origin) {
  if (const Origin* around_end = at(origin.end)) origins_.try_emplace(origin.end, *around_end);
  origins_.erase(origins_.lower_bound(start), origins_.lower_bound(origin.end));
  if (const auto next = origins_.lower_bound(start); next != origins_.begin()) {
    std::uintptr_t& end = std::prev(next)->second.end;
    end = std::min(end, start);
  }
  origins_.emplace(start, origin);
}

const Origin* Origins::at(std::uintptr_t address) const {
  const auto next = origins_.upper_bound(address);
  if (next == origins_.begin()) return nullptr;
  const Origin& origin = std::prev(next)->second;
  return address < origin.end ? &origin : nullptr;
}

std::uintptr_t Origins::next_change(std::uintptr_t address) const {
  if (const Origin* origin = at(address)) return origin->end;
  const auto next = origins_.upper_bound(address);
  return next != origins_.end() ? next->first : UINTPTR_MAX;
}

const Origin* Origins::of(const Area& area) const {
  const Origin* origin = at(area.range.start);
  return origin != nullptr && origin->fits(area) ? origin : nullptr;
}

}  // namespace files
