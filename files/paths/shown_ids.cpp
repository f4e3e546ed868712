#include "files/paths/shown_ids.hpp"

#include <utility>

namespace files {
namespace {

// Global, since stat's interposers read it without a lock. It changes only during a restart.
constinit std::map<base::FileId, base::FileId>* shown_ids = nullptr;

}  // namespace

base::FileId shown_id(base::FileId file) {
  if (shown_ids == nullptr) return file;
  const auto found = shown_ids->find(file);
  return found == shown_ids->end() ? file : found->second;
}

void show_ids(std::map<base::FileId, base::FileId> shown) {
  std::erase_if(shown, [](const auto& entry) { return entry.first == entry.second; });
  std::map<base::FileId, base::FileId> true_ids;
  for (const auto& [file, id] : shown) true_ids.emplace(id, file);
  // Closes each chain to a ring: its last identity is shown as its first.
  for (const auto& [id, file] : true_ids) {
    if (shown.contains(id)) continue;
    base::FileId first = file;
    while (true_ids.contains(first)) first = true_ids.at(first);
    shown.emplace(id, first);
  }
  delete std::exchange(shown_ids, shown.empty() ? nullptr : new std::map(std::move(shown)));
}

}  // namespace files
