// The stored form of the undo journal.
//
// An epoch is the time from one cut to the next. Its directory, store::journal_dir(), holds:
//   <domain>/<rank>.<pid>.log     one process's records, in batches that each end with a ticket
//   <domain>/<rank>.<pid>.log.end one record, whose number is a length that the log has durably reached
//   <domain>/order/<ticket>       empty files, which hand the tickets out
//   <domain>/kept-<inode>         hard links to files that the job has removed
//   <domain>/left                 still to be undone: a count of the oldest records, then places of others
//   held-<number>-<domain>/       a domain after a rollback that had to leave records for later
//   overtaken                     the files have been rolled back to before this cut
// A domain is "shared", or "host-<boot id>" for the files on one host's own disks.
//
// Invariant: a process reads what it is about to change, then takes a ticket, then makes the batch durable,
// and only then makes the change. So a batch that saw another process's change has the higher ticket, and
// undoing by falling ticket ends with the oldest contents. This needs no lock and no common clock.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/scoped_fd.hpp"

namespace process::files {

inline constexpr const char* kSharedDomain = "shared";
inline constexpr const char* kHostDomainPrefix = "host-";
inline constexpr const char* kLogSuffix = ".log";
inline constexpr std::string_view kEndSuffix = ".end";
inline constexpr const char* kOvertakenName = "overtaken";

// The most that `Record::path` and `Record::data` may hold.
inline constexpr std::size_t kLongestRecordPath = 8192;
inline constexpr std::size_t kLongestRecordData = std::size_t{1} << 20;

// What was true before a change.
enum class Fact : std::uint16_t {
  Ticket = 1,  // ends a batch; `number` is its ticket
  Absent,      // nothing was at `path`
  Length,      // the file had `number` bytes and was last `modified` then
  Bytes,       // the file had `data` at offset `number`
  Removed,     // something of `mode` was at `path`; `data` is a symbolic link's target or a kept link's name
  Renamed,     // what is at `data` was at `path`
  Lost,        // `path` was changed in a way that cannot be undone; `data` says why
  Note,        // `data` is a warning for the restart
};

struct Record {
  Fact fact = Fact::Note;
  std::string path{};  // absolute, or for a kept link relative to the checkpoint directory
  std::string data{};
  std::uint64_t number = 0;
  std::int64_t modified = 0;
  std::uint32_t mode = 0;
};

// Appends batches to one process's log in one domain. It holds a descriptor only during a batch, since the
// application may close or reuse any number. Everything throws base::Error.
class LogWriter {
 public:
  // Makes `directory`, but not the epoch's.
  LogWriter(std::string directory, int rank);

  const std::string& directory() const { return directory_; }

  void add(const Record& record);
  // Fixes the place of the next batch in the order. commit() does so if this has not.
  void take_ticket();
  // Makes durable what has been added, if anything.
  void commit();
  // Takes back what has been added since the last commit.
  void abort() noexcept;

 private:
  void open_log();
  void note_end() const;

  std::string directory_;
  int rank_;
  std::string path_;
  base::ScopedFd log_;
  std::uint64_t committed_size_ = 0;
  std::uint64_t last_ticket_ = 0;
  bool has_ticket_ = false;
};

struct StoredRecord {
  Record record;  // of Fact::Bytes: without its data, which is at the position below
  std::uint64_t ticket = 0;
  std::uint64_t data_position = 0;
  std::size_t data_size = 0;
};

struct LogContents {
  std::vector<StoredRecord> records;  // oldest first
  bool damaged = false;               // a committed batch cannot be read; an unfinished last one is no damage
};

// Throws base::Error if the log cannot be opened, unless it is lost, or if it is from a newer release.
LogContents read_log(const std::string& path);

// When not even a Lost record can be written, the epoch's directory gets the sticky bit, which needs no
// space and no descriptor.
void mark_incomplete(const std::string& epoch_dir) noexcept;
bool is_incomplete(const std::string& epoch_dir);

// Records that the files no longer lead to the cuts that came after `checkpoint`. Throws base::Error.
void mark_later_cuts_overtaken(const std::string& dir, std::uint64_t checkpoint);

}  // namespace process::files
