// Decides what one process must record before it changes a file in one epoch. undo_log.hpp has the format.
//
// Invariant: whatever existed at the cut is recorded, durably, before it is first overwritten, cut off,
// removed or renamed. Nothing is recorded twice, and nothing at all about a file that this process has made
// since the cut, so a loop that rewrites its files pays only the first time round.
//
// What is known is kept by inode and not by path, and stays true whatever other ranks rename. An inode number
// that comes back belongs to a file made since the cut, which needs no record.
//
// Paths are resolved ones. Nothing here throws or stops a change: what cannot be recorded is marked as lost,
// and a restart then says so. Not thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "process/files/paths.hpp"
#include "process/files/undo_log.hpp"

namespace process::files {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

inline Extent from_offset(std::uint64_t offset) { return {offset, UINT64_MAX - offset}; }

class Journal {
 public:
  Journal(const base::Settings& settings, const Exclusions& excluded, std::uint64_t epoch, int rank);

  // Before `extent` of a regular file is overwritten or cut off; an empty one stands for an append. The first
  // returns the offset from which further writes to this file need no call.
  std::uint64_t before_change(int fd, Extent extent) noexcept;
  void before_change(const std::string& path, Extent extent) noexcept;

  // Before something is made at `path`, where nothing is.
  void before_create(const std::string& path) noexcept;
  void before_create_directory(const std::string& path) noexcept;
  void created(const Status& status) noexcept;
  // For a name that libc has chosen, and that is known only afterwards.
  void created_unannounced(const std::string& path, const Status& status) noexcept;

  void before_remove(const std::string& path) noexcept;

  // Returns whether renamed() must be called if the rename succeeds.
  bool before_rename(const std::string& from, const std::string& to) noexcept;
  void renamed(const std::string& from) noexcept;
  void before_exchange(const std::string& one, const std::string& other) noexcept;

  // A warning for the restart, recorded once.
  void note(const std::string& text) noexcept;

 private:
  struct Contents {
    bool is_new = false;       // made since the cut
    bool is_ignored = false;   // excluded, nameless or lost
    std::uint64_t length = 0;  // as recorded
    std::vector<bool> saved{};
    std::uint64_t unsaved = 0;     // blocks
    std::uint64_t read_ahead = 1;  // blocks
  };

  struct File {
    std::string path;  // as it goes into records
    Status status;
    int fd = -1;  // the application's, if there is one
  };

  template <class Steps>
  bool record(const std::string& path, Steps steps) noexcept;
  void give_up(const std::string& path, const char* why) noexcept;
  LogWriter& log_for(const std::string& path);
  std::string domain_of(const std::string& directory, dev_t device) const;

  std::uint64_t save(const File& file, Extent extent) noexcept;
  Contents& add_length(LogWriter& log, const File& file);
  void add_bytes(LogWriter& log, const File& file, Contents& contents, Extent extent);
  void add_copy(LogWriter& log, const File& file);
  void add_removal(LogWriter& log, const std::string& path, const Status& status);
  std::string find_kept_link(const Status& status) const;
  void record_absent(const std::string& path) noexcept;
  void record_vacated(const std::string& path) noexcept;  // whatever is there by now
  void settle(const std::string& path);
  bool is_settled(const std::string& path) const;
  bool is_new(const Status& status) const;

  const base::Settings& settings_;
  const Exclusions& excluded_;
  std::uint64_t epoch_;
  int rank_;
  std::uint64_t bytes_saved_ = 0;
  bool warned_ = false;
  std::map<dev_t, LogWriter*> log_by_device_;
  std::map<std::string, LogWriter> logs_;  // by domain
  std::map<FileId, Contents> contents_;
  // A rollback clears these entries, by directory and name, and these directories, whatever is made there.
  std::set<std::pair<FileId, std::string>> settled_;
  std::set<FileId> new_directories_;
  std::set<std::string> notes_;
};

}  // namespace process::files
