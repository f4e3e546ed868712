#include "cli/shepherd.hpp"

#include <fcntl.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "base/hold_point.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "cli/build_info.hpp"
#include "cli/meeting.hpp"
#include "cli/rank_restore.hpp"
#include "cli/supervise.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/handover.hpp"
#include "criu_bridge/tool.hpp"
#include "process/files/rollback.hpp"
#include "store/catalog.hpp"
#include "store/disk.hpp"
#include "store/job.hpp"

namespace cli {
namespace {

constexpr base::Seconds kLeastPatience{60};
constexpr double kSlowestBytesPerSecond = 1e6;
constexpr int kExitRefused = 1;

// The ranks have agreed not to restart, and rank 0 has said why.
struct Refused {};

// Turns what `step` throws into a note for the other ranks.
template <class Step>
Note note_from(const std::string& context, const Step& step) {
  try {
    return {Note::Kind::Fine, step()};
  } catch (const store::Damaged& error) {
    return {Note::Kind::Damaged, error.what()};
  } catch (const std::exception& error) {
    return {Note::Kind::Refused, context + error.what()};
  }
}

// Call it before this process opens any of its own.
std::vector<int> launchers_descriptors() {
  std::vector<int> open;
  for (const std::string& name : store::entries_of("/proc/self/fd")) {
    const int fd = std::stoi(name);
    if (::fcntl(fd, F_GETFD) == 0) open.push_back(fd);
  }
  return open;
}

// The usual signals may end a restart. All others, checkpoint signals above all, wait for the rank.
void allow_interruption(const base::Settings& settings) {
  sigset_t ending;
  ::sigemptyset(&ending);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) ::sigaddset(&ending, number);
  for (const int number : settings.signals) ::sigdelset(&ending, number);
  ::pthread_sigmask(SIG_UNBLOCK, &ending, nullptr);
}

class Shepherd {
 public:
  explicit Shepherd(const RestartRequest& request) : request_(request) {
    handover_.descriptors = launchers_descriptors();
    handover_.environment = criu_bridge::environment_for_tool();
    if (request.preload) handover_.environment.push_back(*request.preload);
    handover_.dir = request.dir;
    handover_.tool = criu_bridge::read_link("/proc/self/exe");
    handover_.mpi = mpi_family();
  }

  // Returns the rank's wait status.
  int run() {
    look_around();
    const Note ownership = meet();
    agree(ownership);
    restore_newest_whole();
    base::hold_point("restart.agreed");
    const std::unique_ptr<criu_bridge::OwnedChild> rank = roll_back();
    base::hold_point("restart.rolled_back");
    if (is_first()) announce();
    meeting_->leave();
    handover_.checkpoint = manifest_.id;
    handover_.seconds_since_launch = base::seconds_since(launched_);
    criu_bridge::send_handover(rank->pid(), handover_);
    base::hold_point("restart.handed_over");
    ::malloc_trim(0);
    return supervise(*rank);
  }

 private:
  bool is_first() const { return place_.rank == 0; }

  // What fails here fails alike on every rank, and before there is a place to meet.
  void look_around() {
    try {
      settings_ = base::read_settings(environ);
      settings_.dir = request_.dir;
      base::set_log_level(settings_.log_level);
      base::configure_hold_points(place_.rank);
      if (store::committed_ids(settings_.dir).empty())
        base::fail("there is no checkpoint in {}", settings_.dir);
      store::require_private(settings_.dir);
    } catch (const base::Error& error) {
      if (!is_first()) std::this_thread::sleep_for(base::kHeadStartOfRoot);
      if (is_first() || !store::exists(request_.dir)) base::error("{}", error.what());
      throw Refused();
    }
  }

  int launched_ranks() const {
    if (place_.ranks) return *place_.ranks;
    for (const store::Checkpoint& checkpoint : store::restart_candidates(settings_.dir)) {
      if (checkpoint.manifest && place_.rank < checkpoint.manifest->job.ranks)
        return checkpoint.manifest->job.ranks;
    }
    base::fail("no checkpoint in {} has a rank {}. 'ckptpmpi list' shows how many ranks to launch",
               settings_.dir, place_.rank);
  }

  // Returns whether rank 0 got the lock. A launch that did not still meets, so that all its ranks learn of
  // it.
  Note meet() {
    const std::string key = launch_key();
    const Note ownership = note_from("", [&] {
      if (!is_first()) return "";
      lock_.emplace(settings_.dir);  // while signals are blocked, which its thread must inherit
      store::remove_other_meetings(settings_.dir, key);
      return "";
    });
    allow_interruption(settings_);
    ranks_ = launched_ranks();
    patience_ = std::max(settings_.timeout, kLeastPatience);
    meeting_.emplace(store::make_meeting_dir(settings_.dir, key), place_.rank, ranks_, patience_);
    base::hold_point("restart.met");
    return ownership;
  }

  Note agree(const Note& own) {
    Note verdict = meeting_->agree(own, patience_);
    if (verdict.kind != Note::Kind::Refused) return verdict;
    meeting_->leave();
    throw Refused();
  }

  std::vector<store::Checkpoint> candidates() const {
    if (!request_.id) return store::restart_candidates(settings_.dir);
    const std::vector<store::CheckpointId> ids = store::committed_ids(settings_.dir);
    if (std::ranges::find(ids, *request_.id) == ids.end()) {
      base::fail("there is no checkpoint {} in {}. 'ckptpmpi list' shows those that there are", *request_.id,
                 settings_.dir);
    }
    return {store::read_checkpoint(settings_.dir, *request_.id)};
  }

  // For rank 0: the id of the next checkpoint to try.
  std::string propose(std::size_t tried) const {
    const std::vector<store::Checkpoint> all = candidates();
    if (tried >= all.size() && request_.id) {
      base::fail("checkpoint {} is damaged. Leave --id out to take the newest that is whole", *request_.id);
    }
    if (tried >= all.size()) {
      base::fail(
          "every checkpoint in {} is damaged. Try 'ckptpmpi verify --repair' on it; else restore it from a "
          "backup, or set "
          "CKPT_RESTART=never to start afresh",
          settings_.dir);
    }
    const std::optional<store::Manifest>& manifest = all[tried].manifest;
    if (manifest && manifest->job.ranks != ranks_) {
      base::fail("checkpoint {} in {} has {} ranks, and this launch has {}. Launch it with {} ranks",
                 manifest->id, settings_.dir, manifest->job.ranks, ranks_, manifest->job.ranks);
    }
    return std::to_string(all[tried].id);
  }

  void restore(store::CheckpointId id) {
    const store::Checkpoint checkpoint = store::read_checkpoint(settings_.dir, id);
    if (!checkpoint.manifest) throw store::Damaged(checkpoint.damage);
    manifest_ = *checkpoint.manifest;
    patience_ += base::Seconds(static_cast<double>(manifest_.totals.image_bytes) / kSlowestBytesPerSecond);
    if (!restorer_) restorer_.emplace(criu_bridge::find_criu(settings_.criu), meeting_->room());
    attempt_.emplace(settings_, manifest_, place_.rank);
    records_ = attempt_->records();
    require_conditions({settings_, manifest_, place_.rank, records_, meeting_->hosts()});
    attempt_->before_rollback(*restorer_);
    base::hold_point("restart.restored");
  }

  std::string cannot_restart(store::CheckpointId id) const {
    return fmt::format("cannot restart rank {} from checkpoint {}: ", place_.rank, id);
  }

  void restore_newest_whole() {
    for (std::size_t tried = 0;; ++tried) {
      const store::CheckpointId id =
          std::stoull(agree(note_from("", [&] { return is_first() ? propose(tried) : ""; })).text);
      const Note verdict = agree(note_from(cannot_restart(id), [&] { return restore(id), ""; }));
      if (verdict.kind == Note::Kind::Fine) return;
      attempt_.reset();
      has_fallen_back_ = true;
      if (is_first()) base::warn("checkpoint {} cannot be used: {}", id, verdict.text);
    }
  }

  // There is no way back to another checkpoint from here, so damage is a refusal like any other.
  template <class Step>
  void all_do(const Step& step) {
    Note note = note_from("", [&] { return step(), ""; });
    if (note.kind != Note::Kind::Fine) note = {Note::Kind::Refused, cannot_restart(manifest_.id) + note.text};
    agree(note);
  }

  std::unique_ptr<criu_bridge::OwnedChild> roll_back() {
    std::function<void()> undo;
    all_do(
        [&] { undo = process::files::plan_roll_back(settings_.dir, manifest_.id, place_.rank, settings_); });
    all_do([&] {
      if (is_first()) store::adopt(settings_.dir, manifest_);
    });
    all_do(undo);
    std::unique_ptr<criu_bridge::OwnedChild> rank;
    all_do([&] { rank = attempt_->after_rollback(*restorer_); });
    attempt_.reset();
    return rank;
  }

  void announce() const {
    for (const std::string& warning : store::changed_inputs(manifest_, settings_.path_map))
      base::warn("{}", warning);
    base::info("resuming {} rank{} from {}checkpoint {} in {}", ranks_, ranks_ == 1 ? "" : "s",
               has_fallen_back_ ? "the older " : "", manifest_.id, settings_.dir);
  }

  const RestartRequest& request_;
  const base::Clock::time_point launched_ = base::Clock::now();
  const base::LaunchPlace place_ = base::launch_place();
  base::Settings settings_;
  criu_bridge::Handover handover_;
  int ranks_ = 0;
  base::Seconds patience_{};
  std::optional<store::Lock> lock_;  // rank 0's, for as long as the job lives
  std::optional<Meeting> meeting_;
  store::Manifest manifest_;
  base::Records records_;
  bool has_fallen_back_ = false;
  std::optional<criu_bridge::Restorer> restorer_;
  std::optional<RankRestore> attempt_;
};

}  // namespace

void shepherd(const RestartRequest& request) {
  ::signal(SIGCHLD, SIG_DFL);
  int status = 0;
  try {
    status = Shepherd(request).run();
  } catch (const Refused&) {
    ::_exit(kExitRefused);
  } catch (const std::exception& error) {
    // The other ranks do not know. Hydra would leave them waiting after a plain exit, but not after a signal.
    base::error("cannot restart from {}: {}", request.dir, error.what());
    status = base::launch_place().has_launcher ? SIGTERM : W_EXITCODE(kExitRefused, 0);
  }
  end_like(status);
}

}  // namespace cli
