#include "cli/launch_end.hpp"

#include "base/settings.hpp"
#include "job/place.hpp"
#include "job/resize.hpp"

namespace cli {

LaunchTraces::LaunchTraces(const std::string& dir)
    : dir_(dir), before_(dir), old_contact_(job::Place(dir).contact()) {}

bool LaunchTraces::has_come_up() const {
  const std::optional<std::string> contact = job::Place(dir_).contact();
  return contact && contact != old_contact_;
}

LaunchEnd LaunchTraces::examine(int code, bool is_ending) const {
  LaunchEnd end;
  end.was_told = job::take_stopping_note(dir_) && (code == 0 || code == base::kExitStopped);
  const bool is_finished = job::Place(dir_).is_finished();
  const std::optional<Entry> written = before_.newer();
  end.has_stopped =
      written && (end.was_told || written->checkpoint.manifest.value().totals.stop) && !is_finished;
  // A program may catch Slurm's SIGTERM and exit with 0. A script's next step may fail before it has begun.
  const bool is_cut_short = code != 0 || (!is_finished && has_come_up());
  if (is_cut_short && !end.has_stopped && !is_ending) end.change = ask_for_change();
  return end;
}

}  // namespace cli
