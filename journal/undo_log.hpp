// The stored form of the undo journal. rollback.hpp explains the journal and its terms.
//
// A record has an encoding of its own: a fixed header, a path and data. The interposer of write() encodes one
// for each append, also in a signal handler, so it may not allocate. Released checkpoints have such logs too.
//
// A period's directory, JournalPlace::period_dir(), holds:
//   <domain>/<rank>.<id>.log      one process's records, in batches that each end with a ticket
//   <domain>/<rank>.<id>.log.end  one record, whose number is a length that the log has durably reached
//   <domain>/order/<ticket>       empty files, which hand the tickets out
//   <domain>/kept-<inode>         hard links to files that the job has removed
//   <domain>/disk                 which disk the domain is for (disks.hpp)
//   <domain>/begun                a rollback is under way, or was cut short
//   <domain>/left                 still to be undone: a count of the oldest records, then places of others
//   <domain>/splice-<place>       appends that a rollback has begun to take out (appends.hpp)
//   held-<number>-<domain>/       a domain after a rollback that had to leave records for later
//   active-<rank>                 when the rank last changed a file (activity.hpp)
//   children-<rank>-<part>        what its children have changed (files/usage/changes.hpp)
//   incomplete                    a process has given up recording
//   unsettled                     what a rollback found that it could not put back
//   overtaken                     the files have been rolled back to before this cut
// A domain is "shared", or "disk-<id>" for one file system that only one host can reach.
//
// Invariant: a process reads what it is about to change, then takes a ticket, then writes the batch, and
// only then makes the change. So a batch that saw another process's change has the higher ticket, and undoing
// by falling ticket ends with the oldest contents. This needs no lock and no common clock.
//
// New files need no order among themselves. So a batch that only announces one may *follow* the highest
// ticket instead of taking the next: its place is after all batches of that ticket, and before those of the
// next.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace journal {

inline constexpr const char* kSharedDomain = "shared";
inline constexpr const char* kLogSuffix = ".log";
inline constexpr std::string_view kEndSuffix = ".end";
inline constexpr const char* kChildrenPrefix = "children-";
inline constexpr const char* kOvertakenName = "overtaken";

// The most that `Record::path` and `Record::data` may hold.
inline constexpr std::size_t kLongestRecordPath = 8192;
inline constexpr std::size_t kLongestRecordData = std::size_t{1} << 20;

// For how many nanoseconds after a sync a log that is in a hurry may take records without another.
inline constexpr std::int64_t kLongestHurry = 5'000'000'000;
// How far a file's time may be from the clock of the host that wrote it, with the delay of a network's cache.
inline constexpr std::int64_t kClockSlack = 120'000'000'000;

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// What was true before a change. A "handle" numbers the files that one log's process appends to.
enum class Fact : std::uint16_t {
  Ticket = 1,  // ends a batch; `number` is its ticket, `mode` has TicketFlags, `modified` is the time
  Absent,      // nothing was at `path`, and whatever is there now is the job's; `mode` may be kInPlace
  Length,      // the file had `number` bytes and was last `modified` then; all later changes are the job's
  Bytes,       // the file had `data` at offset `number`, or else `mode` zeros
  Removed,     // something of `mode` was at `path`; `data` is a symbolic link's target or a kept link's name
  Renamed,     // what is at `data` was at `path`
  Lost,        // `path` was changed in a way that cannot be undone; `data` says why
  Note,        // `data` says why some change may be missing from the journal
  Made,        // nothing was at `path`, and the job's part of the file is what handle `mode` appends
  MadeDirectory,  // nothing was at `path`; its entries have records of their own
  Appending,      // like Length, but the job's part of the file is what handle `mode` appends
  Listed,         // the directory had only the names in `data`, as checksums
  Mapped,         // the file may be written through a mapping, at any time
  // These take no ticket.
  Boot,      // the log was written under the kernel with boot id `data`
  Born,      // handle `mode` is for the file with the FileMark `data`
  Appended,  // handle `mode` is about to write the Append `data`, as its write number `modified`
  Written,   // that write is over, and went to offset `number`
  Arrived,   // a visit begins to the file with the FileMark `data`, last `modified` then; `mode` has
             // VisitFlags
  Left,      // it ends, and the file was last `modified` then
  // This takes one again.
  Permissions,  // the file or directory had the permissions `mode`
};

inline bool takes_ticket(Fact fact) { return fact < Fact::Boot || fact == Fact::Permissions; }

enum VisitFlags : std::uint32_t {
  kTelling = 1,    // `modified` is the time of a write, and the file had contents
  kUnderLock = 2,  // the process uses file locks
};

// A stretch in which one process may change a file: see visits.hpp.
struct Visit {
  std::int64_t found = 0;  // the file's time of change before it
  std::int64_t left = INT64_MAX;
  std::uint32_t flags = 0;
};

enum TicketFlags : std::uint32_t {
  kUnsynced = 1,   // no sync followed this batch
  kHurried = 2,    // later records may have no sync, for kLongestHurry
  kEarly = 4,      // from before MPI_Init, where there are no tickets: the number is the time
  kFollowing = 8,  // the batch has taken no ticket, and follows this one
};

// The job's first change was not to empty or replace the file, so the file may be a database that others use.
inline constexpr std::uint32_t kInPlace = 1;

// The `data` of Length, Appending, Born, Arrived and Left.
struct FileMark {
  std::uint64_t inode = 0;
  std::int64_t born = 0;  // 0 where the file system does not tell
  std::uint64_t anchor =
      0;  // Appending: the checksum of the last kAnchorSize bytes, or all if there are fewer
};
inline constexpr std::uint64_t kAnchorSize = 256;

// One write at a file's end. Another job's rollback may move it, so it is known by its contents.
struct Append {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;
  std::array<char, 13> start{};
  bool ends_line = false;
  bool at_offset = false;  // without O_APPEND, so another rank may have written to the same place
  bool is_written = false;
};
static_assert(sizeof(Append) == 40);

template <class Plain>
std::string_view bytes_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Plain>
Plain from_bytes(std::string_view data) {
  Plain value{};
  if (data.size() == sizeof value) std::memcpy(&value, data.data(), sizeof value);
  return value;
}

struct Record {
  Fact fact = Fact::Note;
  std::string path{};  // absolute, or for a kept link relative to the checkpoint directory
  std::string data{};
  std::uint64_t number = 0;
  std::int64_t modified = 0;
  std::uint32_t mode = 0;
};

// Appends the stored form of `record`, with `data` in place of its own. Allocates only if `out` must grow.
void encode(const Record& record, std::string_view data, std::string& out);

struct StoredRecord {
  Record record;  // of Fact::Bytes: without its data, which is at the position below
  std::uint64_t ticket = 0;
  std::uint64_t data_position = 0;
  std::size_t data_size = 0;
  // Of Made and Appending:
  FileMark file{};  // also of Length
  std::vector<Append> appends{};
  bool is_pinned = false;      // the job has also changed the file in place, so they count where they were
  bool is_other_boot = false;  // a crash of the host may have lost what was not synced
  // If such a crash may have lost records too: the time by which their changes were made. Of every kind.
  std::optional<std::int64_t> lost_until{};
};

// Of a Bytes record.
inline std::uint64_t end_of_bytes(const StoredRecord& stored) {
  return stored.record.number + stored.data_size + stored.record.mode;
}

using VisitsByFile = std::map<std::pair<std::uint64_t, std::int64_t>, std::vector<Visit>>;  // inode and birth

struct LogContents {
  std::vector<StoredRecord> records;  // those with a ticket, oldest first
  VisitsByFile visits{};
  bool damaged = false;  // a committed batch cannot be read; an unfinished last one is no damage
};

// These throw base::Error if the log cannot be read, unless it is lost, or if it is from a newer release.
LogContents read_log(const std::string& path);
std::string read_data(const std::string& path, const StoredRecord& stored);

// Says that the period's journal lacks changes. Where no file can be made, the directory gets the sticky bit,
// which needs no space and no descriptor. Returns whether the mark is there: if not, nothing may be changed.
[[nodiscard]] bool mark_incomplete(const std::string& period_dir) noexcept;
bool is_incomplete(const std::string& period_dir);  // throws base::Error

// Records that the files no longer lead to the cuts that came after `checkpoint`. Throws base::Error.
void mark_later_cuts_overtaken(const std::string& dir, std::uint64_t checkpoint);

}  // namespace journal
