// Where a job's journal is. journal/rollback.hpp says what it is for, and journal/ owns what is in it.
//
// The journal is divided into periods. Each starts at an attempt and has its id, so the job makes them and
// lets them expire. Even if its attempt fails, a period stays while a checkpoint with a lower id is kept.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace job {

// Making one touches no disk. Everything throws base::Error.
class JournalPlace {
 public:
  explicit JournalPlace(std::string job_dir) : job_dir_(std::move(job_dir)) {}

  std::vector<std::uint64_t> periods() const;  // oldest first
  std::uint64_t newest_period() const;         // 0 if there is none
  std::string period_dir(std::uint64_t period) const;

  void make_period(std::uint64_t period) const;  // it may exist
  void sync_periods() const;                     // makes their names durable
  void drop_periods_before(std::uint64_t period) const;

  // For what rollbacks cut off. Its user makes it (make_private_dir), and only the job's owner deletes it.
  std::string set_aside_dir() const { return job_dir_ + "/ckptpmpi-set-aside"; }

  std::string start_file() const;         // names the first period of the newest run
  std::string left_in_place_dir() const;  // journal/left_in_place.hpp
  std::string rollback_lock() const;

 private:
  std::string root() const;

  std::string job_dir_;
};

}  // namespace job
