#include "members/records.hpp"

#include <map>

#include "base/paths.hpp"
#include "files/needs/needs.hpp"
#include "process/continuity/variables.hpp"
#include "store/file_use.hpp"

namespace members {
namespace {

using store::Trait;
using store::UsedFile;

void add_use(std::map<std::string, UsedFile>& files, UsedFile more) {
  const auto known = files.find(more.path);
  if (known == files.end()) {
    // Another process may have removed or renamed it since.
    if (more.is(Trait::Held) || base::status_of(more.path)) files.emplace(more.path, std::move(more));
    return;
  }
  UsedFile& file = known->second;
  if (more.is(Trait::Held)) std::swap(file, more);  // its status is that of the cut
  for (const Trait trait : {Trait::Reread, Trait::Revisited, Trait::SeenToChange})
    file.set(trait, file.is(trait) || more.is(trait));
  if (file.is(Trait::Held)) file.traits |= more.traits & ~static_cast<std::uint32_t>(Trait::Unexamined);
  if (file.appended.empty() && file.is(Trait::Appended)) file.appended = more.appended;
}

void add_file_uses(base::Records& all, const std::vector<base::Records>& of_others) {
  store::FileUse use = store::file_use_in(all).value_or(store::FileUse{});
  std::map<std::string, UsedFile> files;
  for (UsedFile& file : std::exchange(use.files, {})) files.emplace(file.path, std::move(file));
  for (const base::Records& records : of_others) {
    store::FileUse more = store::file_use_in(records).value_or(store::FileUse{});
    for (UsedFile& file : more.files) add_use(files, std::move(file));
  }
  for (auto& [path, file] : files) use.files.push_back(std::move(file));
  store::put_file_use(all, use);
}

}  // namespace

void add_records(base::Records& all, const std::vector<base::Records>& of_others) {
  add_file_uses(all, of_others);
  std::string variables;
  for (const base::Records& records : of_others) {
    // The fields of these repeat for each item.
    for (const std::string_view name :
         {files::kSharingRecord, files::kKernelFilesRecord, files::kLocksRecord, files::kBorrowedRecord}) {
      if (const auto record = records.find(name); record != records.end())
        all[record->first] += record->second;
    }
    if (const auto record = records.find("variables"); record != records.end()) variables += record->second;
    all.insert(records.begin(), records.end());  // what only the leader has
  }
  all["variables"] = process::with_members_variables(all["variables"], variables);
}

}  // namespace members
