#include "process/files/present_path.hpp"

#include <algorithm>

#include "process/files/files.hpp"
#include "process/files/paths.hpp"
#include "process/mpi_libraries.hpp"
#include "process/thread_state.hpp"

namespace process::files {
namespace {

using PathMaps = std::vector<std::vector<base::PathMapping>>;

constinit PathMaps* path_maps = nullptr;  // changes only while the process has one thread

}  // namespace

PresentPath::PresentPath(const char* given) : path_(given) {
  if (given == nullptr || given[0] != '/' || where == Where::InsideMpi) return;
  path_ = translate_proc_path(given, in_proc_);
  if (has_path_maps() && !is_kernel_path(given)) {
    moved_ = present_path(given);
    path_ = moved_.c_str();
  }
}

void add_path_map(const std::vector<base::PathMapping>& map) {
  const auto same = [](const base::PathMapping& one, const base::PathMapping& other) {
    return one.from == other.from && one.to == other.to;
  };
  if (map.empty() || (path_maps != nullptr && std::ranges::equal(path_maps->back(), map, same))) return;
  if (path_maps == nullptr) path_maps = new PathMaps;
  path_maps->push_back(map);
  present_library_path = present_path;
}

bool has_path_maps() { return path_maps != nullptr; }

std::string present_path(std::string name) {
  if (path_maps == nullptr) return name;
  for (const auto& map : *path_maps) name = moved_path(map, name);
  return name;
}

}  // namespace process::files
