#include "files/journaling/log_writer.hpp"

#include <fcntl.h>

#include <algorithm>
#include <tuple>

#include "base/assert.hpp"
#include "base/host.hpp"
#include "journal/activity.hpp"
#include "platform/procfs.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace files {
namespace {

// A log is in a hurry when it has used these up. It gets one back in kNanosecondsPerSync.
constexpr double kMostSpareSyncs = 6;
constexpr double kNanosecondsPerSync = 2.0 * journal::kLongestHurry;

// Room for that much is reserved, so that a signal handler can append to a file.
constexpr std::size_t kMostInHurry = std::size_t{2} << 20;
constexpr std::size_t kRoomForRecords = std::size_t{64} << 10;
constexpr std::size_t kMostInBatch = std::size_t{16} << 20;

void make_directory(const std::string& path) {
  if (store::mkdir_private(path.c_str()) != 0 && errno != EEXIST) base::fail_errno("cannot create {}", path);
}

}  // namespace

LogWriter::LogWriter(journal::Domain domain) : domain_(std::move(domain)), spare_syncs_(kMostSpareSyncs) {
  file_.unsynced().reserve(kMostInHurry + kRoomForRecords);
  journal::encode({.fact = journal::Fact::Boot}, platform::boot_id(), file_.unsynced());
}

// A period that has expired is not made again.
void LogWriter::store(OutageGuard& guard) {
  CKPT_ASSERT(!is_stored());
  guard_ = &guard;
  directory_ = fmt::format("{}/{}", guard.period_dir(), domain_.name);
  file_.name(
      fmt::format("{}/{}.{:016x}{}", directory_, guard.rank(), store::random_id(), journal::kLogSuffix));
  last_ticket_ = 0;
  guard.insist([&] {
    const std::string order = directory_ + "/order";
    if (store::exists(order)) return;
    make_directory(directory_);
    if (!domain_.disk.empty()) store::replace_file(directory_ + "/disk", domain_.disk);
    for (const std::string& above : {guard.period_dir(), base::parent_of(guard.period_dir())})
      store::sync_dir(above);
    make_directory(order);
  });
  sees_all_tickets_ = base::is_on_local_file_system(directory_);
  if (has_news_) sync();
}

void LogWriter::add(const journal::Record& record, std::string_view data) {
  journal::encode(record, data, file_.unsynced());
  has_news_ = true;
  needs_ticket_ = needs_ticket_ || journal::takes_ticket(record.fact);
  if (is_stored() && bytes_in_memory() > kMostInBatch) guard_->insist([&] { file_.sync(); });
}

void LogWriter::take_ticket() {
  if (is_stored()) {
    guard_->insist([&] { claim_next_ticket(); });
  } else {
    last_ticket_ = std::max(last_ticket_ + 1, static_cast<std::uint64_t>(journal::wall_time()));
  }
  following_ = 0;
  has_ticket_ = true;
}

void LogWriter::follow_tickets() {
  if (!sees_all_tickets_) return take_ticket();
  guard_->insist([&] { find_last_ticket(); });
  following_ = journal::kFollowing;
  has_ticket_ = true;
}

std::string LogWriter::ticket_path(std::uint64_t ticket) const {
  return fmt::format("{}/order/{}", directory_, ticket);
}

// Tickets are taken without gaps, so the last is found by doubling and halving.
void LogWriter::find_last_ticket() {
  const auto is_taken = [&](std::uint64_t ticket) {
    const std::string path = ticket_path(ticket);
    if (base::status_of(path)) return true;
    if (errno != ENOENT) base::fail_errno("cannot look for {}", path);
    return false;
  };
  std::uint64_t step = 1;
  for (; is_taken(last_ticket_ + step); step *= 2) last_ticket_ += step;
  while ((step /= 2) > 0) {
    if (is_taken(last_ticket_ + step)) last_ticket_ += step;
  }
}

// Processes that ask at the same moment may share a ticket, since neither can have seen the other's change.
// The first collision proves no such thing: a network file system may have answered the search from its
// cache.
void LogWriter::claim_next_ticket() {
  for (int attempt = 0; attempt < 2; ++attempt) {
    find_last_ticket();
    const std::string path = ticket_path(last_ticket_ + 1);
    const bool is_ours = static_cast<bool>(store::open_private(path.c_str(), O_WRONLY | O_EXCL));
    if (!is_ours && errno != EEXIST) base::fail_errno("cannot create {}", path);
    ++last_ticket_;
    if (is_ours) break;
  }
}

void LogWriter::commit(Sync when) {
  if (needs_ticket_ && !has_ticket_) take_ticket();
  has_ticket_ = false;
  if (!has_news_) return;
  const std::int64_t since = journal::wall_time() - synced_at_;
  const bool may_wait = is_hurried_ && since >= 0 && since < journal::kLongestHurry;
  if (is_stored() &&
      (when == Sync::Now || (when == Sync::UnlessHurried && !may_wait) || bytes_in_memory() > kMostInHurry)) {
    return sync();
  }
  if (std::exchange(needs_ticket_, false)) {
    const std::uint32_t flags = journal::kUnsynced | (is_stored() ? following_ : journal::kEarly);
    journal::encode({.fact = journal::Fact::Ticket, .number = last_ticket_, .mode = flags}, {},
                    file_.unsynced());
  }
  if (!is_stored()) return;
  guard_->insist([&] { file_.write(); });
  has_news_ = false;
}

void LogWriter::sync() {
  const std::int64_t now = journal::wall_time();
  const double earned = static_cast<double>(now - synced_at_) / kNanosecondsPerSync;
  spare_syncs_ = std::clamp(spare_syncs_ + earned, 1.0, kMostSpareSyncs) - 1;
  is_hurried_ = spare_syncs_ < 1;
  synced_at_ = now;
  journal::encode({.fact = journal::Fact::Ticket,
                   .number = last_ticket_,
                   .modified = now,
                   .mode = following_ | (is_hurried_ ? journal::kHurried : 0U)},
                  {}, file_.unsynced());
  needs_ticket_ = has_news_ = false;
  guard_->insist([&] { file_.sync(); });
  note_end();
  if (file_.unsynced().capacity() > kMostInHurry + kRoomForRecords) {
    file_.unsynced().shrink_to_fit();
    file_.unsynced().reserve(kMostInHurry + kRoomForRecords);
  }
}

void LogWriter::end_hurry() {
  if (!is_hurried_) return;
  spare_syncs_ = kMostSpareSyncs;
  sync();
}

// This tells a log that was cut short or lost from one whose writer died. It needs no sync and may fail,
// since an older note is still true.
void LogWriter::note_end() const {
  std::string encoded;
  journal::encode({.fact = journal::Fact::Ticket, .number = file_.synced_size()}, {}, encoded);
  if (journal::largest_file() < encoded.size()) return;
  const base::ScopedFd note =
      store::open_private(fmt::format("{}{}", file_.path(), journal::kEndSuffix).c_str(), O_WRONLY);
  if (note) std::ignore = ::write(note.get(), encoded.data(), encoded.size());
}

}  // namespace files
