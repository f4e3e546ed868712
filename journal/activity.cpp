#include "journal/activity.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "base/host.hpp"
#include "base/paths.hpp"
#include "base/temporary_dirs.hpp"
#include "job/journal_place.hpp"
#include "journal/disks.hpp"
#include "journal/undo_log.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"
#include "store/disk.hpp"

namespace journal {
namespace {

constexpr std::string_view kActivityPrefix = "active-";
constexpr std::size_t kLongestActivity = std::size_t{1} << 20;
// Where one kernel's clock has given all the times.
constexpr std::int64_t kLocalSlack = 3 * kActivityStep;
// Elsewhere the time may also have been lost in a crash of its host, as nothing syncs it.
constexpr std::int64_t kRemoteSlack = 3 * kClockSlack;

}  // namespace

std::int64_t wall_time() {
  base::Status now{};
  ::clock_gettime(CLOCK_REALTIME, &now.st_mtim);
  return base::modified_at(now);
}

std::string activity_path(const std::string& period_dir, int rank) {
  return fmt::format("{}/{}{}", period_dir, kActivityPrefix, rank);
}

std::string describe_activity() {
  std::string text = std::string(sizeof(std::int64_t), '\0') + platform::boot_id() + '\n';
  for (const std::string& entry : base::temporary_dirs(environ)) text += base::directory_in(entry) + '\n';
  return text;
}

Activity::Activity(const std::string& dir, std::span<const std::uint64_t> periods) {
  const std::string boot = platform::boot_id();
  for (const std::uint64_t period : periods) {
    for (const std::string& name : store::entries_of(job::JournalPlace(dir).period_dir(period))) {
      if (!name.starts_with(kActivityPrefix)) continue;
      const std::string& path =
          files_.emplace_back(fmt::format("{}/{}", job::JournalPlace(dir).period_dir(period), name));
      const std::string text = store::read_whole(path, kLongestActivity).value_or("");
      const auto time = from_bytes<std::int64_t>(text.substr(0, sizeof(std::int64_t)));
      const auto lines = base::split(std::string_view(text).substr(std::min(text.size(), sizeof time)), "\n");
      is_this_boot_ = is_this_boot_ && !lines.empty() && lines.front() == boot;
      // The directory has been copied without its times, or the clocks disagree.
      const std::int64_t written = base::modified_at(base::status_of(path).value_or(base::Status{}));
      is_trusted_ = is_trusted_ && std::abs(written - time) <= (is_this_boot_ ? kLocalSlack : kClockSlack);
      last_ = std::max({last_, time, written});
      for (const std::string_view line : lines) {
        if (line.starts_with('/') && std::ranges::count(temporary_dirs_, line) == 0)
          temporary_dirs_.emplace_back(line);
      }
    }
  }
}

// A time in the future was set, by the job or by anybody.
bool Activity::has_changed_since(const std::string& path) const {
  const std::optional<base::Status> status = base::status_of(path);
  if (files_.empty() || !is_trusted_ || !status || !S_ISREG(status->st_mode)) return false;
  const std::int64_t slack =
      is_this_boot_ && base::is_on_local_file_system(path) ? kLocalSlack : kRemoteSlack;
  return base::modified_at(*status) > last_ + slack && base::modified_at(*status) <= wall_time() + slack;
}

void Activity::forget() const {
  for (const std::string& path : files_) ::unlink(path.c_str());
}

}  // namespace journal
