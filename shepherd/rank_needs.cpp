#include "shepherd/rank_needs.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "base/host.hpp"
#include "base/paths.hpp"
#include "criu_bridge/fields.hpp"
#include "files/needs/ipc.hpp"
#include "files/needs/needs.hpp"
#include "journal/paths.hpp"
#include "shepherd/placement.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

// The ranks of a launch that has just been killed may still hold their locks.
constexpr base::Seconds kPatienceWithLocks{3};
constexpr base::Seconds kTryLockEvery{0.05};

criu_bridge::Fields needs_in(const Resumption& resumption, std::string_view name) {
  const auto record = resumption.records.find(name);
  return criu_bridge::Fields(record != resumption.records.end() ? record->second : "");
}

void require_kernel_files(const criu_bridge::Fields& files) {
  for (const std::string& path : files.all("path")) {
    if (store::exists(path)) continue;
    base::fail(
        "it had {} open, which {} does not have. Resume on a host that has it, or set CKPT_ACCEPT=files to "
        "go on "
        "with a descriptor that cannot be read",
        path, base::host_name());
  }
}

// Sets errno if not.
bool could_lock(int fd, bool is_flock, struct flock range) {
  if (is_flock) {
    const int how = range.l_type == F_WRLCK ? LOCK_EX : LOCK_SH;
    return ::flock(fd, how | LOCK_NB) == 0 && ::flock(fd, LOCK_UN) == 0;
  }
  if (::fcntl(fd, F_GETLK, &range) != 0) return false;
  errno = EAGAIN;
  return range.l_type == F_UNLCK;
}

void require_locks(const criu_bridge::Fields& locks, const base::Settings& settings) {
  const std::vector<std::string> paths = locks.all("path");
  const std::vector<std::uint64_t> flocks = locks.numbers("flock");
  const std::vector<std::uint64_t> exclusive = locks.numbers("exclusive");
  const std::vector<std::uint64_t> starts = locks.numbers("start");
  const std::vector<std::uint64_t> lengths = locks.numbers("length");
  const base::Deadline deadline = base::deadline_in(kPatienceWithLocks);
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const std::string path = journal::moved_path(settings.path_map, paths[i]);
    // NFS wants a descriptor that can write for an exclusive flock.
    base::ScopedFd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file) file.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) continue;  // the rollback may yet bring it back
    struct flock range {};
    range.l_type = exclusive.at(i) != 0 ? F_WRLCK : F_RDLCK;
    range.l_start = static_cast<off_t>(starts.at(i));
    range.l_len = static_cast<off_t>(lengths.at(i));
    while (!could_lock(file.get(), flocks.at(i) != 0, range)) {
      if (errno != EAGAIN) {
        base::fail(
            "it held a lock on {}, which cannot be locked here: {}. Resume where that file system has locks, "
            "or "
            "set CKPT_ACCEPT=files to go on without",
            path, base::errno_text(errno));
      }
      if (base::Clock::now() > deadline) {
        base::fail(
            "it held a lock on {}, which another process holds now. Resume once that has let go, or set "
            "CKPT_ACCEPT=files to go on without the lock",
            path);
      }
      std::this_thread::sleep_for(kTryLockEvery);
    }
  }
}

void require_borrowed(const criu_bridge::Fields& objects) {
  const std::vector<std::uint64_t> kinds = objects.numbers("kind");
  const std::vector<std::uint64_t> keys = objects.numbers("key");
  const std::vector<std::uint64_t> ids = objects.numbers("id");
  const std::vector<std::uint64_t> fingerprints = objects.numbers("fingerprint");
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const files::BorrowedIpc object{static_cast<files::IpcKind>(kinds[i]), static_cast<key_t>(keys.at(i)),
                                    static_cast<int>(ids.at(i))};
    const int id = object.present_id();
    const auto status = files::ipc_status(object.kind, id);
    if (status && files::ipc_fingerprint(object.kind, id, *status) == fingerprints.at(i)) continue;
    base::fail(
        "it uses {}, which the job has not made, and which {} on {}. Put it back as it was at the "
        "checkpoint, or "
        "set CKPT_ACCEPT=files to go on regardless",
        files::describe_ipc(object.kind, object.key, object.id), status ? "has changed" : "does not exist",
        base::host_name());
  }
}

}  // namespace

void require_placement_of(const Resumption& resumption) {
  require_placement(resumption, needs_in(resumption, files::kSharingRecord));
}

void require_needs(const Resumption& resumption) {
  require_placement_of(resumption);
  if (resumption.settings.accept.files) return;
  require_kernel_files(needs_in(resumption, files::kKernelFilesRecord));
  require_locks(needs_in(resumption, files::kLocksRecord), resumption.settings);
  require_borrowed(needs_in(resumption, files::kBorrowedRecord));
}

}  // namespace shepherd
