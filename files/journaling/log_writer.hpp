// Appends batches to one process's log in one domain. journal/undo_log.hpp has the format.
//
// A record that is written survives the death of its process. Only a crash of the host needs it synced, and
// what destroys old data always is. Records of new files and of appends are synced while they are few. When
// they come fast the log says, durably, that it is in a hurry, and syncs once in kLongestHurry. So a restart
// knows whether records may be missing, and from which few seconds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "files/journaling/outage_guard.hpp"
#include "journal/disks.hpp"
#include "journal/log_file.hpp"
#include "journal/undo_log.hpp"

namespace files {

enum class Sync { Now, UnlessHurried, Later };

// Everything throws OutageGuard::GaveUp.
class LogWriter {
 public:
  // It keeps its records in memory until store().
  explicit LogWriter(journal::Domain domain);

  // `guard` must outlive this.
  void store(OutageGuard& guard);
  bool is_stored() const { return guard_ != nullptr; }
  const std::string& directory() const { return directory_; }
  std::size_t bytes_in_memory() { return file_.unsynced().size(); }

  // With `data` instead of the record's own, a record without a path needs no allocation.
  void add(const journal::Record& record) { add(record, record.data); }
  void add(const journal::Record& record, std::string_view data);
  std::uint32_t new_handle() { return ++last_handle_; }

  // Fixes the place of the next batch in the order. commit() does so if this has not.
  void take_ticket();
  // The same, more cheaply, for a batch that only announces a new file: see journal/undo_log.hpp.
  void follow_tickets();
  // Writes what has been added, if anything.
  void commit(Sync sync);

  bool is_hurried() const { return is_hurried_; }
  // Syncs what a hurry has left, and ends it.
  void end_hurry();
  void discard() noexcept { file_.discard(); }

 private:
  std::string ticket_path(std::uint64_t ticket) const;
  void find_last_ticket();
  void claim_next_ticket();
  void sync();
  void note_end() const;

  journal::Domain domain_;
  OutageGuard* guard_ = nullptr;
  std::string directory_;
  journal::LogFile file_;
  std::uint32_t last_handle_ = 0;
  std::uint64_t last_ticket_ = 0;
  std::uint32_t following_ = 0;    // journal::kFollowing, if the batch only follows that ticket
  bool sees_all_tickets_ = false;  // no cache can hide one
  bool has_ticket_ = false;
  bool needs_ticket_ = false;
  bool has_news_ = false;
  bool is_hurried_ = false;
  double spare_syncs_;
  std::int64_t synced_at_ = 0;
};

}  // namespace files
