#include "image/carried_files.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/host.hpp"
#include "base/log.hpp"
#include "base/temporary_dirs.hpp"
#include "job/place.hpp"
#include "journal/paths.hpp"
#include "journal/set_aside.hpp"
#include "store/disk.hpp"

namespace image {
namespace {

using base::parent_of;
using base::status_of;
using store::Trait;
using store::UsedFile;

constexpr const char* kPlaceAsBefore =
    "Place the ranks as they were, or to go on regardless set CKPT_ACCEPT=files";

// A wrapper script may give each rank a temporary directory of its own.
bool is_in_others_temporary_dir(const std::string& path, const store::FileUse& theirs,
                                const store::FileUse& ours) {
  return std::ranges::any_of(theirs.temporary_dirs, [&](const std::string& entry) {
    return base::is_within(path, base::directory_in(entry)) &&
           std::ranges::count(ours.temporary_dirs, entry) == 0;
  });
}

// Whether two ranks tell each other things through a file, so that a copy for each will not do.
bool is_channel(const UsedFile& ours, const UsedFile& theirs) {
  return theirs.is(Trait::Written) && (ours.is(Trait::Written, Trait::SeenToChange) ||
                                       (ours.is(Trait::Held) && theirs.is(Trait::HeldToWrite)));
}

// A table that has survived on its host has been rolled back by the journal, which leaves the lines of other
// jobs. The copy would undo what those have done since the cut. But a scratch file that has shrunk was more
// likely emptied by the job's script.
bool is_surviving_table(const UsedFile& file, const store::FileUse& use, const std::string& path) {
  if (!file.is(Trait::Appended) || file.is(Trait::Private) || use.host != base::host_name()) return false;
  const std::optional<base::FreshStatus> now = base::fresh_status(AT_FDCWD, path.c_str());
  return now && now->inode == file.inode && now->born != 0 && now->born <= use.cut &&
         (now->size >= file.size || base::is_within(file.path, use.launch_dir));
}

void require_writable_above(const std::string& path) {
  std::string above = parent_of(path);
  while (!status_of(above) && above != parent_of(above)) above = parent_of(above);
  if (::access(above.c_str(), W_OK | X_OK) == 0) return;
  base::fail(
      "the job's temporary file {} cannot be put back on {}, since {} cannot be written to. Name another "
      "place "
      "with CKPT_PATH_MAP=old=new",
      path, base::host_name(), above);
}

}  // namespace

CarriedFiles::CarriedFiles(UsedFiles& files, std::span<const std::uint64_t> hosts)
    : files_(files), hosts_(hosts) {}

bool CarriedFiles::is_first_of_old_host() {
  for (int rank = files_.rank() - 1; rank >= 0; --rank) {
    if (is_here(rank) && files_.of(rank).host == files_.own().host) return false;
  }
  return true;
}

void CarriedFiles::for_each_file(const Visit& visit) {
  const auto is_carried = [](const UsedFile& file) { return file.is(Trait::Carried); };
  for (const int rank : files_.ranks_of_old_host()) {
    const store::FileUse& use = files_.of(rank);
    if (rank != files_.rank() && (is_here(rank) || !is_first_of_old_host())) continue;
    if (std::ranges::none_of(use.files, is_carried)) continue;
    const std::unique_ptr<store::RankReader> reader = files_.read_rank(rank);
    for (const UsedFile& file : use.files) {
      if (is_carried(file) && !is_in_others_temporary_dir(file.path, use, files_.own()))
        visit(StoredFile(*reader, file, files_.present(file.target)), file, files_.present(file.path));
    }
  }
}

void CarriedFiles::refuse_parted_ranks() {
  for (const int rank : files_.ranks_of_old_host()) {
    if (is_here(rank)) continue;
    for (const UsedFile& ours : files_.own().files) {
      const UsedFile* theirs =
          ours.is(Trait::HostOnly) && S_ISREG(ours.mode) ? files_.of(rank).find(ours.path) : nullptr;
      if (theirs == nullptr || !is_channel(ours, *theirs)) continue;
      base::fail(
          "ranks {} and {} share {}, which only one host can see and which they change, and they are now on "
          "different hosts. {}",
          files_.rank(), rank, ours.path, kPlaceAsBefore);
    }
  }
}

void CarriedFiles::refuse_joined_ranks() {
  const store::FileUse& own = files_.own();
  std::map<std::string, const UsedFile*> ours;
  for (const UsedFile& file : own.files) {
    if (file.is(Trait::Carried) && file.is_output() && !S_ISDIR(file.mode))
      ours[files_.present(file.path)] = &file;
  }
  if (ours.empty()) return;
  const std::vector<std::string> now = base::temporary_dirs(environ);
  for (const int rank : files_.marked_elsewhere()) {
    if (!is_here(rank) || files_.of(rank).host == own.host) continue;
    const store::FileUse& use = files_.of(rank);
    const auto moves = base::temporary_successors(use.temporary_dirs, now);
    for (const UsedFile& theirs : use.files) {
      const bool is_apart = is_in_others_temporary_dir(theirs.path, use, own);
      const auto clash =
          ours.find(is_apart ? base::map_path(moves, theirs.path) : files_.present(theirs.path));
      if (!theirs.is(Trait::Carried) || !theirs.is_output() || clash == ours.end()) continue;
      if (!theirs.is(Trait::HostOnly) && theirs.path == clash->second->path) continue;
      base::fail(
          "ranks {} and {} each had a file of their own on different hosts, and both would now be {} on {}. "
          "{}",
          files_.rank(), rank, clash->first, base::host_name(), kPlaceAsBefore);
    }
  }
}

// Another job may have made a file of the same name while this one was stopped, or on another host.
bool CarriedFiles::is_somebody_elses(const StoredFile& stored, const UsedFile& file, const std::string& path,
                                     FileConditions& conditions) {
  const auto now = status_of(path);
  if (!now || (S_ISDIR(file.mode) && S_ISDIR(now->st_mode))) return false;
  if (!file.is(Trait::Made) || file.is(Trait::Private)) return false;
  const std::string host = base::host_name();
  if (now->st_uid == ::geteuid()) {
    // It is in a new temporary directory, is the very same file, or is left over from an earlier launch.
    if (path != file.path && !base::is_common_dir(parent_of(path))) return false;
    if (is_noted_inode(files_.settings().dir, host, files_.rank(), now->st_ino)) return false;
    const bool is_same_disk = host == files_.own().host || !file.is(Trait::HostOnly);
    if (is_same_disk ? now->st_ino == file.inode : has_been_on(files_.settings().dir, host)) return false;
  }
  return !stored.is_at(path) && !conditions.pending().touches(path);
}

void CarriedFiles::require_place(FileConditions& conditions) {
  const bool is_accepted = files_.settings().accept.files;
  if (!is_accepted) {
    refuse_parted_ranks();
    refuse_joined_ranks();
  }
  for_each_file([&](const StoredFile& stored, const UsedFile& file, const std::string& path) {
    stored.check();
    if (!status_of(path) && !files_.has_on_old_host(parent_of(file.path), Trait::Carried))
      require_writable_above(path);
    if (is_accepted || !is_somebody_elses(stored, file, path, conditions)) return;
    base::fail(
        "{} on {} is not the file that the job had made there, and may be another job's. Move it away or "
        "resume "
        "on another host. To have it set aside, set CKPT_ACCEPT=files",
        path, base::host_name());
  });
}

// A link that the job has made must lead to where its target is now, and a job that may resume without its
// outputs needs their directories.
void CarriedFiles::mend_other_entries() {
  for (const UsedFile& file : files_.own().files) {
    if (!file.is(Trait::Made) || file.is(Trait::Carried)) continue;
    const std::string path = files_.present(file.path);
    if (S_ISDIR(file.mode) && files_.settings().accept.files) ::mkdir(path.c_str(), file.mode & ALLPERMS);
    const std::string target = files_.present(file.target);
    if (!S_ISLNK(file.mode) || target == file.target || base::link_target(path).empty()) continue;
    if (::unlink(path.c_str()) != 0 || ::symlink(target.c_str(), path.c_str()) != 0)
      base::fail_errno("cannot make {} lead to {}", path, target);
  }
}

void CarriedFiles::put_back() {
  const base::Settings& settings = files_.settings();
  const journal::Exclusions excluded(settings);
  journal::SetAside aside(settings.dir, files_.manifest().id, fmt::format("-local-{}", files_.rank()));
  bool is_noted = false;
  std::string adopted;
  for_each_file([&](const StoredFile& stored, const UsedFile& file, const std::string& path) {
    if (!std::exchange(is_noted, true)) note_presence(settings.dir, base::host_name(), files_.rank());
    const bool stays =
        excluded.contains(path) ? status_of(path).has_value() : is_surviving_table(file, files_.own(), path);
    if (!stays) stored.put_at(path, aside);
    if (files_.own().find(file.path) != &file) adopted.append(path).push_back('\0');
  });
  if (!adopted.empty())
    store::replace_file(job::Place(settings.dir).adopted_files_list(files_.rank()), adopted);
  mend_other_entries();
  if (!aside.place().empty())
    base::info("what stood in the place of temporary files is in {}", aside.place());
}

void CarriedFiles::settle() {
  std::map<std::string, const UsedFile*, std::greater<>> directories;
  std::vector<ino_t> inodes;
  for_each_file([&](const StoredFile&, const UsedFile& file, const std::string& path) {
    if (S_ISDIR(file.mode)) {
      directories[path] = &file;
    } else if (!file.is(Trait::Private)) {
      inodes.push_back(base::inode_at(path));
    }
  });
  if (!inodes.empty()) note_inodes(files_.settings().dir, base::host_name(), files_.rank(), inodes);
  for (const auto& [path, file] : directories) set_mode_and_times(*file, path);
}

}  // namespace image
