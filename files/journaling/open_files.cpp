#include "files/journaling/open_files.hpp"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <set>

#include "platform/processes.hpp"

namespace files {
namespace {

constexpr std::size_t kMostFurtherNames = 4096;

}  // namespace

std::optional<Identity> identify(int at, const char* path) {
  struct statx found {};
  constexpr unsigned kWanted = STATX_TYPE | STATX_MODE | STATX_NLINK | STATX_INO | STATX_BTIME;
  if (::statx(at, path, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, kWanted, &found) != 0) return std::nullopt;
  Identity identity;
  identity.status.st_dev = makedev(found.stx_dev_major, found.stx_dev_minor);
  identity.status.st_ino = found.stx_ino;
  identity.status.st_mode = found.stx_mode;
  identity.status.st_nlink = found.stx_nlink;
  if ((found.stx_mask & STATX_BTIME) != 0)
    identity.born = found.stx_btime.tv_sec * 1'000'000'000 + found.stx_btime.tv_nsec;
  return identity;
}

bool is_same_file(const std::string& path, const base::Status& status) {
  const std::optional<Identity> other = path.empty() ? std::nullopt : identify(AT_FDCWD, path.c_str());
  return other && base::id_of(other->status) == base::id_of(status);
}

std::optional<std::string> OpenFiles::current_name(int fd, const base::Status& status) const {
  if (status.st_nlink == 0) return std::nullopt;
  std::string path = base::link_target(base::proc_path(fd));
  // NFS gives a removed file such a name for as long as it is open.
  if (base::name_of(path).starts_with(".nfs")) return std::nullopt;
  if (is_same_file(path, status)) return path;
  const auto other = further_names_.find(base::id_of(status));
  if (other != further_names_.end() && is_same_file(other->second, status)) return other->second;
  return std::nullopt;
}

void OpenFiles::note_new_name(const std::string& path, NewName kind) {
  if (kind == NewName::Renamed && further_names_.empty()) return;
  const std::optional<base::Status> status = base::status_of(path);
  if (!status || !S_ISREG(status->st_mode) ||
      (kind == NewName::Renamed && !further_names_.contains(base::id_of(*status))))
    return;
  if (further_names_.size() >= kMostFurtherNames) {
    std::set<base::FileId> open;
    for (const int fd : platform::open_descriptors())
      open.insert(base::id_of(base::status_of(fd).value_or(base::Status{})));
    std::erase_if(further_names_, [&](const auto& name) { return !open.contains(name.first); });
  }
  further_names_[base::id_of(*status)] = path;
}

int OpenFiles::lasting_reader(int fd, const base::Status& status) {
  int& reader = readers_.try_emplace(base::id_of(status), -1).first->second;
  // The application may have closed it, or a restart may have.
  const std::optional<base::Status> now = base::status_of(reader);
  if (!now || base::id_of(*now) != base::id_of(status) ||
      (::fcntl(reader, F_GETFL) & (O_ACCMODE | O_DIRECT)) != O_RDONLY) {
    reader = ::open(base::proc_path(fd).c_str(), O_RDONLY | O_CLOEXEC);
  }
  return reader;
}

}  // namespace files
