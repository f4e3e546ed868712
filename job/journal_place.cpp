#include "job/journal_place.hpp"

#include "job/place.hpp"
#include "store/disk.hpp"

namespace job {

std::string JournalPlace::root() const { return Place(job_dir_).file("journal"); }

std::string JournalPlace::start_file() const { return Place(job_dir_).file("start"); }

std::string JournalPlace::left_in_place_dir() const { return Place(job_dir_).file("leftovers"); }

std::string JournalPlace::rollback_lock() const { return Place(job_dir_).file("rollback-lock"); }

std::vector<std::uint64_t> JournalPlace::periods() const { return store::ids_in(root(), "", ""); }

std::uint64_t JournalPlace::newest_period() const {
  const std::vector<std::uint64_t> all = periods();
  return all.empty() ? 0 : all.back();
}

std::string JournalPlace::period_dir(std::uint64_t period) const {
  return root() + store::numbered("/", period, "");
}

void JournalPlace::make_period(std::uint64_t period) const { store::make_private_dir(period_dir(period)); }

void JournalPlace::sync_periods() const { store::sync_dir(root()); }

void JournalPlace::drop_periods_before(std::uint64_t period) const {
  for (const std::uint64_t each : periods()) {
    if (each < period) store::remove_tree(period_dir(each));
  }
}

}  // namespace job
