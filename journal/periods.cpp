#include "journal/periods.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/journal_place.hpp"
#include "job/place.hpp"
#include "journal/rollback.hpp"
#include "journal/section.hpp"
#include "store/disk.hpp"

namespace journal {
namespace {

constexpr std::size_t kLongestStart = 4096;

std::string start_path(const std::string& dir) { return job::JournalPlace(dir).start_file(); }

std::uint64_t newest_run(const std::string& dir) {
  const std::optional<store::JobRecord> job = job::Place(dir).record();
  return job ? job->run : 0;
}

// A data set drops the periods of its commits itself.
void drop_needless_periods(const std::string& dir) {
  if (!job::Place(dir).data_set_names().empty()) return;
  const std::vector<std::uint64_t> checkpoints = job::Place(dir).open_store()->ids();
  job::JournalPlace(dir).drop_periods_before(checkpoints.empty() ? UINT64_MAX : checkpoints.front());
}

}  // namespace

// Periods and checkpoints share their numbers, and a directory's first checkpoint is to be number 1.
std::uint64_t make_first_period(const std::string& dir, job::Job& job) {
  leave_start(dir);
  drop_needless_periods(dir);
  const std::uint64_t period = job::JournalPlace(dir).periods().empty() ? 0 : job.reserve();
  job::JournalPlace(dir).make_period(period);
  store::replace_file(start_path(dir),
                      store::Numbers{{{"period", period}, {"run", newest_run(dir)}}}.encode());
  return period;
}

void leave_start(const std::string& dir) {
  if (::unlink(start_path(dir).c_str()) == 0) {
    store::sync_dir(job::Place(dir).bookkeeping_dir());
  } else if (errno != ENOENT) {
    base::fail_errno("cannot remove {}", start_path(dir));
  }
}

void forget_start_if_finished(const std::string& dir) noexcept {
  try {
    if (!job::Place(dir).is_finished()) return;
    leave_start(dir);
    drop_needless_periods(dir);
    store::remove_tree(job::JournalPlace(dir).left_in_place_dir());
  } catch (const std::exception& error) {
    base::debug("{}", error.what());  // the next run drops them
  }
}

std::optional<std::uint64_t> start_of(const std::string& dir) {
  const std::optional<std::string> text = store::read_whole(start_path(dir), kLongestStart);
  if (!text) return std::nullopt;
  try {
    const store::Numbers start = store::Numbers::decode(*text);
    return start.at("run") == newest_run(dir) ? std::optional(start.at("period")) : std::nullopt;
  } catch (const store::Damaged&) {
    return std::nullopt;
  }
}

std::optional<std::uint64_t> unfinished_start(const std::string& dir) {
  const std::optional<std::uint64_t> start = start_of(dir);
  if (!start) return std::nullopt;
  if (!std::ranges::all_of(job::Place(dir).open_store()->list(), &store::Checkpoint::superseded))
    return std::nullopt;
  // Its checkpoints have all been removed, and the first of them had let the start expire.
  if (!store::exists(job::JournalPlace(dir).period_dir(*start))) return std::nullopt;
  const bool has_records = std::ranges::any_of(job::JournalPlace(dir).periods(), [&](std::uint64_t id) {
    return id >= *start && !sections_of(dir, id).empty();
  });
  return has_records ? start : std::nullopt;
}

}  // namespace journal
