// One process's visits to the files that it changes, in one period. journal/visits.hpp says what they are
// for.
//
// Invariant: once a process has visited a file, each of its later changes to that file lies in a visit.
//
// Not thread-safe, and throws nothing.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/paths.hpp"
#include "files/journaling/period_logs.hpp"

namespace files {

class Visitor {
 public:
  explicit Visitor(PeriodLogs& logs) : logs_(logs) {}

  bool is_visiting() const { return !open_.empty(); }
  bool has_visited(base::FileId file) const { return visited_.contains(file); }
  // Whether a visit is under way. If so it goes on, now also through `fd`, unless that is -1.
  bool stay(base::FileId file, int fd);
  void arrive(base::FileId file, const std::string& path, int fd, bool uses_locks);

  // Of one visit, or of all. Once it ends, the next write through any of them must come to arrive().
  std::vector<int> descriptors(std::optional<base::FileId> only = std::nullopt) const;
  void leave(base::FileId file);
  void leave_all();
  void leave_to_parent() { open_.clear(); }

 private:
  struct Open {
    std::string path;
    LogWriter* log = nullptr;
    journal::FileMark mark;
    std::set<int> descriptors{};
  };

  PeriodLogs& logs_;
  std::size_t ended_ = 0;
  std::map<base::FileId, Open> open_;
  std::set<base::FileId> visited_;
};

}  // namespace files
