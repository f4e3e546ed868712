#include "journal/undo_log.hpp"

#include <fcntl.h>

#include <algorithm>
#include <limits>
#include <map>

#include "base/error.hpp"
#include "job/journal_place.hpp"
#include "journal/disks.hpp"
#include "journal/log_file.hpp"
#include "platform/procfs.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"

namespace journal {
namespace {

constexpr std::uint16_t kLogVersion = 2;
constexpr std::uint64_t kAfterEarly = std::uint64_t{1} << 63;

// Followed by the path and the data. Every version keeps `checksum`, `version` and the two sizes in place.
struct Header {
  std::uint64_t checksum;  // of all that follows it in the record
  std::uint16_t version;
  Fact fact;
  std::uint32_t mode;
  std::uint32_t path_size;
  std::uint32_t data_size;
  std::uint64_t number;
  std::int64_t modified;
};
static_assert(sizeof(Header) == 40);

std::uint64_t checksum_of(std::string_view encoded) {
  return store::checksum(encoded.substr(sizeof(Header::checksum)));
}

std::optional<StoredRecord> read_record(LogReader& log, std::uint64_t position, const std::string& path) {
  Header header{};
  if (!log.read({reinterpret_cast<char*>(&header), sizeof header}, position)) return std::nullopt;
  if (header.path_size > kLongestRecordPath || header.data_size > kLongestRecordData) return std::nullopt;
  std::string encoded(sizeof header + header.path_size + header.data_size, '\0');
  if (!log.read(encoded, position) || checksum_of(encoded) != header.checksum) return std::nullopt;
  if (header.version > kLogVersion || header.fact < Fact::Ticket || header.fact > Fact::Permissions) {
    base::fail("{} was written by a newer release of ckptpmpi; restart with that one", path);
  }
  const std::size_t data_start = sizeof header + header.path_size;
  Record record{header.fact,
                encoded.substr(sizeof header, header.path_size),
                header.fact == Fact::Bytes ? std::string() : encoded.substr(data_start),
                header.number,
                header.modified,
                header.mode};
  // Until its ticket is read, a record counts as the latest. Undoing a change that never came is harmless.
  return StoredRecord{std::move(record), std::numeric_limits<std::uint64_t>::max(), position + data_start,
                      header.data_size};
}

std::uint64_t noted_end(const std::string& log) {
  const std::string path = fmt::format("{}{}", log, kEndSuffix);
  LogReader note(path);
  const std::optional<StoredRecord> stored = read_record(note, 0, path);
  return stored ? stored->record.number : 0;
}

bool is_synced_ticket(const Record& record) {
  return record.fact == Fact::Ticket && (record.mode & kUnsynced) == 0;
}

// Puts the records that have no ticket with those that they belong to.
class Collector {
 public:
  void add(StoredRecord stored) {
    const Record& record = stored.record;
    if (record.fact == Fact::Ticket) return end_batch(record);
    if (record.fact == Fact::Boot) is_other_boot_ = record.data != platform::boot_id();
    if (record.fact == Fact::Arrived || record.fact == Fact::Left) return add_to_visits(record);
    if (!takes_ticket(record.fact)) return add_to_handle(record);
    if (record.fact == Fact::Made || record.fact == Fact::Appending) handles_[record.mode] = records_.size();
    if (record.fact == Fact::Length || record.fact == Fact::Appending)
      stored.file = from_bytes<FileMark>(record.data);
    records_.push_back(std::move(stored));
  }

  LogContents finish() {
    // A crash of the host may have lost later visits.
    for (auto& [file, visits] : visits_) {
      if (is_other_boot_) visits.push_back({.found = visits.back().left});
    }
    for (StoredRecord& stored : records_) {
      // What the process did to a file before its first visit, or without any, has left no times.
      std::vector<Visit>& visits = visits_[{stored.file.inode, stored.file.born}];
      if (visits.empty() || !stored.appends.empty())
        visits.push_back({.found = INT64_MIN, .left = visits.empty() ? INT64_MAX : visits.front().found});
      std::erase_if(stored.appends, [](const Append& append) { return append.size == 0; });
      stored.is_other_boot = is_other_boot_;
      if (is_other_boot_) stored.lost_until = hurried_until_;
    }
    return {std::move(records_), std::move(visits_)};
  }

 private:
  void end_batch(const Record& ticket) {
    const std::uint64_t in_period = 2 * ticket.number + ((ticket.mode & kFollowing) != 0 ? 1 : 0);
    const std::uint64_t place = (ticket.mode & kEarly) != 0 ? ticket.number : kAfterEarly + in_period;
    while (with_ticket_ < records_.size()) records_[with_ticket_++].ticket = place;
    if (!is_synced_ticket(ticket)) return;
    hurried_until_.reset();
    if ((ticket.mode & kHurried) != 0) hurried_until_ = ticket.modified + kLongestHurry;
  }

  void add_to_visits(const Record& record) {
    const auto mark = from_bytes<FileMark>(record.data);
    if (record.fact == Fact::Arrived) {
      visits_[{mark.inode, mark.born}].push_back({.found = record.modified, .flags = record.mode});
    } else if (const auto known = visits_.find({mark.inode, mark.born}); known != visits_.end()) {
      known->second.back().left = record.modified;
    }
  }

  void add_to_handle(const Record& record) {
    const auto handle = handles_.find(record.mode);
    if (handle == handles_.end()) return;
    StoredRecord& owner = records_[handle->second];
    const auto write = static_cast<std::size_t>(record.modified);
    if (record.fact == Fact::Born) owner.file = from_bytes<FileMark>(record.data);
    if (record.fact == Fact::Appended && write == owner.appends.size()) owner.appends.emplace_back();
    if (write >= owner.appends.size()) return;
    if (record.fact == Fact::Appended) owner.appends[write] = from_bytes<Append>(record.data);
    if (record.fact == Fact::Written) {
      owner.appends[write].offset = record.number;
      owner.appends[write].is_written = true;
    }
  }

  std::vector<StoredRecord> records_;
  VisitsByFile visits_;
  std::size_t with_ticket_ = 0;
  std::map<std::uint32_t, std::size_t> handles_;
  bool is_other_boot_ = false;
  std::optional<std::int64_t> hurried_until_;
};

std::string incomplete_mark(const std::string& period_dir) { return period_dir + "/incomplete"; }

bool is_sticky(const std::string& directory) {
  base::Status status{};
  return ::stat(directory.c_str(), &status) == 0 && (status.st_mode & S_ISVTX) != 0;
}

}  // namespace

void encode(const Record& record, std::string_view data, std::string& out) {
  const Header header{0,
                      kLogVersion,
                      record.fact,
                      record.mode,
                      static_cast<std::uint32_t>(record.path.size()),
                      static_cast<std::uint32_t>(data.size()),
                      record.number,
                      record.modified};
  const std::size_t start = out.size();
  out.append(bytes_of(header)).append(record.path).append(data);
  const std::uint64_t sum = checksum_of(std::string_view(out).substr(start));
  std::memcpy(out.data() + start, &sum, sizeof sum);
}

LogContents read_log(const std::string& path) {
  const std::uint64_t end = noted_end(path);
  LogReader log(path);
  Collector collector;
  std::uint64_t position = 0;
  while (std::optional<StoredRecord> stored = read_record(log, position, path)) {
    position = stored->data_position + stored->data_size;
    collector.add(std::move(*stored));
  }
  LogContents contents = collector.finish();
  contents.damaged = !log.exists() || position < end;
  if (!contents.damaged && position + sizeof(Header) < log.size()) {
    const std::optional<StoredRecord> last = read_record(log, log.size() - sizeof(Header), path);
    contents.damaged = last && is_synced_ticket(last->record);
  }
  return contents;
}

std::string read_data(const std::string& path, const StoredRecord& stored) {
  if (stored.data_size == 0) return std::string(stored.record.mode, '\0');
  std::string data(stored.data_size, '\0');
  if (!LogReader(path).read(data, stored.data_position)) base::fail("{} has been cut short", path);
  return data;
}

bool mark_incomplete(const std::string& period_dir) noexcept {
  const bool is_marked = store::open_private(incomplete_mark(period_dir).c_str(), O_WRONLY) ||
                         (::chmod(period_dir.c_str(), S_IRWXU | S_ISVTX) == 0 && is_sticky(period_dir));
  const base::ScopedFd directory(::open(period_dir.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return is_marked && (!directory || ::fsync(directory.get()) == 0 || errno == EINVAL);
}

bool is_incomplete(const std::string& period_dir) {
  return store::is_present(incomplete_mark(period_dir)) || is_sticky(period_dir);
}

void mark_later_cuts_overtaken(const std::string& dir, std::uint64_t checkpoint) {
  for (const std::uint64_t id : job::JournalPlace(dir).periods()) {
    const std::string period = job::JournalPlace(dir).period_dir(id);
    const std::string mark = fmt::format("{}/{}", period, kOvertakenName);
    if (id <= checkpoint || store::exists(mark)) continue;
    store::create_private_file(mark);
    store::sync_dir(period);
  }
}

}  // namespace journal
