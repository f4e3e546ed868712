#include "cli/join_watch.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "job/lock.hpp"
#include "job/place.hpp"

namespace cli {
namespace {

constexpr base::Seconds kTimeToJoin{5};
constexpr std::string_view kHowRanksJoin =
    "Below a launcher in a script, or with --mpi-only, a rank joins in MPI_Init. 'ckptpmpi doctor PROGRAM' "
    "tells whether a program can load the library";

}  // namespace

JoinWatch::JoinWatch(std::string dir, bool is_batch_script)
    : dir_(std::move(dir)), deadline_(base::deadline_in(kTimeToJoin)), is_waiting_(!is_batch_script) {}

JoinWatch::Traces JoinWatch::traces() const {
  const job::Place place(dir_);
  return {place.contact(), store::stamp(place.file("progress"))};
}

// A directory that fails is the ranks' to report.
bool JoinWatch::has_anyone_joined() const {
  try {
    return traces() != before_ || job::live_owner(dir_);
  } catch (const base::Error&) {
    return true;
  }
}

void JoinWatch::look() {
  if (!is_waiting_ || base::Clock::now() < deadline_) return;
  is_waiting_ = false;
  has_looked_ = true;
  if (has_anyone_joined()) return;
  base::warn("no rank has joined after {:.0f} s, and until one does the job cannot be saved. {}",
             kTimeToJoin.count(), kHowRanksJoin);
}

void JoinWatch::end() {
  if (!has_looked_ && !has_anyone_joined())
    base::warn("the command has ended and no rank had joined, so it could not have been saved. {}",
               kHowRanksJoin);
}

}  // namespace cli
