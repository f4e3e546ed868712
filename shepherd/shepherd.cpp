#include "shepherd/shepherd.hpp"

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
#include "base/temporary_dirs.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/handover.hpp"
#include "criu_bridge/lineage.hpp"
#include "criu_bridge/tool.hpp"
#include "image/rank_restore.hpp"
#include "job/job.hpp"
#include "job/moves.hpp"
#include "job/place.hpp"
#include "job/steps.hpp"
#include "journal/rollback.hpp"
#include "script/scratch.hpp"
#include "script/steps.hpp"
#include "shepherd/data_sets.hpp"
#include "shepherd/meeting.hpp"
#include "shepherd/step_choice.hpp"
#include "shepherd/supervise.hpp"
#include "store/disk.hpp"
#include "streams/put_back.hpp"
#include "streams/transcript.hpp"

namespace shepherd {
namespace {

using Elsewhere = streams::PutBack::Elsewhere;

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
  Shepherd(const criu_bridge::ShepherdRequest& request, std::string_view mpi) : request_(request) {
    handover_.descriptors = launchers_descriptors();
    handover_.environment = criu_bridge::environment_for_tool();
    if (!request.preload.empty()) handover_.environment.push_back(request.preload);
    if (!criu_bridge::own_lineage().scripts().empty())
      handover_.environment.push_back(fmt::format("{}=1", criu_bridge::kBelowScript));
    handover_.dir = request.dir;
    handover_.tool = criu_bridge::read_link("/proc/self/exe");
    handover_.mpi = mpi;
  }

  // Returns the rank's wait status.
  int run() {
    look_around();
    const Note ownership = meet();
    agree(ownership);
    const StepChoice choice = choose();
    switch (choice.action) {
      case StepChoice::Action::Skip:
      case StepChoice::Action::SkipDone:
        return skip(choice);
      case StepChoice::Action::Afresh:
        start_afresh(false);
      case StepChoice::Action::Redo:
        take_back(start_of_run());
        first_does([&] { script::forget_steps_from(settings_.dir, choice.step); });
        start_afresh(false);
      case StepChoice::Action::GoOn:
        break;
    }
    if (!identity_ || has_image()) return resume();
    start_again();
  }

 private:
  bool is_first() const { return place_.rank == 0; }

  bool has_image() const {
    return std::ranges::any_of(store_->list(),
                               [](const store::Checkpoint& each) { return !each.superseded; });
  }

  StepChoice choose() {
    if (!identity_) return {};
    return StepChoice::decode(
        first_says([&] { return choose_step(given_, *identity_, ranks_, script_, *input_).encode(); }));
  }

  script::Scratch scratch() const {
    return {settings_.dir, place_.rank, ranks_, base::temporary_dirs(environ)};
  }

  int skip(const StepChoice& choice) {
    const bool is_done = choice.action == StepChoice::Action::SkipDone;
    all_do([&] { scratch().put_back(choice.step); });
    put_output_back(choice.step, streams::kWholeTranscript,
                    is_done ? Elsewhere::PrintNothing : Elsewhere::PrintAll);
    first_does([&] {
      script::note_progress(settings_.dir, script_, choice.step);
      if (is_done)
        return base::info("the job in {} has already finished, and CKPT_IF_FINISHED is 'skip'",
                          settings_.dir);
      base::info("skipping this step: it has already finished, and the script that uses {} has not",
                 settings_.dir);
    });
    meeting_->leave();
    return 0;
  }

  std::optional<std::uint64_t> start_of_run() {
    const std::string period = first_says([&] {
      const std::optional<std::uint64_t> start = journal::unfinished_start(settings_.dir);
      return start ? std::to_string(*start) : "";
    });
    return period.empty() ? std::nullopt : std::optional(std::stoull(period));
  }

  // For a job without an image.
  void take_back(
      std::optional<std::uint64_t> period, const std::function<void()>& adopt = [] {}) {
    std::function<void()> undo = [] {};
    if (period)
      all_do([&] { undo = journal::plan_roll_back(settings_.dir, *period, place_.rank, settings_); });
    first_does(adopt);
    all_do(undo);
  }

  // The program runs from its beginning, and may then restore its data sets.
  [[noreturn]] void start_again() {
    const ChosenCommits commits =
        choose_commits(settings_, place_.rank, ranks_, [&](const Note& note) { return agree(note); });
    all_do([&] {
      if (settings_.accept.inputs || has_same_input(commits.records, *input_)) return;
      base::fail(
          "{} holds the data of an unfinished job that had another standard input. Give it the same again, "
          "set "
          "CKPT_ACCEPT=inputs to go on from its data all the same, or set CKPT_DIR to another directory",
          settings_.dir);
    });
    take_back(commits.has_commits ? commits.period : start_of_run(), commits.adopt);
    put_output_back(job::newest_step(settings_.dir),
                    commits.has_commits ? commits.period.value_or(streams::kWholeTranscript) : 0);
    start_afresh(true);
  }

  [[noreturn]] void start_afresh(bool is_same_step) {
    meeting_->leave();
    lock_.reset();
    input_->go_on(std::nullopt);
    criu_bridge::exec_afresh(request_, is_same_step);
  }

  int resume() {
    restore_newest_whole();
    base::hold_point("restart.agreed");
    const std::unique_ptr<criu_bridge::OwnedChild> rank = roll_back();
    base::hold_point("restart.rolled_back");
    const job::StepId step = job::step_of_run(settings_.dir, manifest_.job.run);
    put_output_back(step, manifest_.id);
    all_do([&] {
      input_->go_on(input_in(records_));
      if (is_first()) script::note_progress(settings_.dir, script_, step);
    });
    if (is_first()) announce();
    meeting_->leave();
    handover_.path_map = settings_.path_map;
    handover_.checkpoint = manifest_.id;
    handover_.seconds_since_launch = base::seconds_since(launched_);
    criu_bridge::send_handover(rank->pid(), handover_);
    base::hold_point("restart.handed_over");
    input_.reset();
    ::malloc_trim(0);
    return supervise(*rank);
  }

  void put_output_back(job::StepId step, std::uint64_t cut, Elsewhere elsewhere = Elsewhere::PrintNothing) {
    if (step == 0) return;
    const std::string place = job::transcript_dir(settings_.dir, step);
    const std::string word = agree(refusal_from([&] { return output_->mend(place, cut, elsewhere); })).text;
    all_do([&] {
      output_->print_own_lines(place, cut, word);
      if (cut == streams::kWholeTranscript) return;
      // A job with data sets may have had more ranks.
      const bool has_image = manifest_.id != 0;
      for (const int rank : has_image ? std::vector{place_.rank} : streams::ranks_in_transcripts(place)) {
        if (rank % ranks_ == place_.rank) streams::cut_transcript(place, rank, cut);
      }
    });
  }

  void follow_moves(const store::JobRecord& job) {
    settings_.path_map = job::moves_for(job, criu_bridge::read_link("/proc/self/cwd"), given_);
  }

  // What fails here fails alike on every rank, and before there is a place to meet.
  void look_around() {
    try {
      settings_ = base::read_settings(environ);
      settings_.dir = request_.dir;
      base::set_log_level(settings_.log_level);
      base::configure_hold_points(place_.rank);
      given_ = settings_;
      output_.emplace(settings_, place_.rank);
      input_.emplace(settings_.timeout);
      if (is_first()) script_ = streams::find_script_run();
      if (!request_.command.empty()) {
        if (const std::optional<store::JobRecord> job = job::Place(settings_.dir).record())
          follow_moves(*job);
        identity_ = store::identify_this_process();
        identity_->program = job::real_path(request_.command.front());
        identity_->arguments.assign(
            request_.command.begin() + std::min<std::ptrdiff_t>(2, std::ssize(request_.command)),
            request_.command.end());
      } else if (store_->ids().empty()) {
        base::fail("there is no checkpoint in {}", settings_.dir);
      }
      store::require_private(settings_.dir);
    } catch (const base::Error& error) {
      if (!is_first()) std::this_thread::sleep_for(base::kHeadStartOfRoot);
      if (is_first() || !store::exists(request_.dir)) base::error("{}", error.what());
      throw Refused();
    }
  }

  int launched_ranks() const {
    if (place_.ranks) return *place_.ranks;
    for (const store::Checkpoint& checkpoint : store_->restart_candidates()) {
      if (checkpoint.manifest && place_.rank < checkpoint.manifest->job.ranks)
        return checkpoint.manifest->job.ranks;
    }
    if (const auto job = job::Place(settings_.dir).record(); job && place_.rank < job->ranks)
      return job->ranks;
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
      job::Place(settings_.dir).remove_other_meetings(key);
      return "";
    });
    allow_interruption(settings_);
    ranks_ = launched_ranks();
    patience_ = std::max(settings_.timeout, kLeastPatience);
    meeting_.emplace(job::Place(settings_.dir).make_meeting_dir(key), place_.rank, ranks_, patience_);
    base::hold_point("restart.met");
    return ownership;
  }

  Note agree(const Note& own) {
    Note verdict = meeting_->agree(own, patience_);
    if (verdict.kind != Note::Kind::Refused) return verdict;
    meeting_->leave();
    throw Refused();
  }

  // Where there is no other checkpoint to go back to, damage is a refusal like any other.
  template <class Step>
  Note refusal_from(const Step& step) const {
    const Note note = note_from("", step);
    if (note.kind == Note::Kind::Fine) return note;
    return {Note::Kind::Refused, (manifest_.id != 0 ? cannot_restart(manifest_.id) : "") + note.text};
  }

  template <class Step>
  void all_do(const Step& step) {
    agree(refusal_from([&] { return step(), ""; }));
  }

  template <class Step>
  void first_does(const Step& step) {
    all_do([&] {
      if (is_first()) step();
    });
  }

  template <class Step>
  std::string first_says(const Step& step) {
    return agree(refusal_from([&] { return is_first() ? step() : std::string(); })).text;
  }

  std::vector<store::Checkpoint> candidates() const {
    if (request_.checkpoint == 0) return store_->restart_candidates();
    const std::vector<store::CheckpointId> ids = store_->ids();
    if (std::ranges::find(ids, request_.checkpoint) == ids.end()) {
      base::fail("there is no checkpoint {} in {}. 'ckptpmpi list' shows those that there are",
                 request_.checkpoint, settings_.dir);
    }
    return {store_->describe(request_.checkpoint)};
  }

  // For rank 0: the id of the next checkpoint to try.
  std::string propose(std::size_t tried) const {
    const std::vector<store::Checkpoint> all = candidates();
    if (tried >= all.size() && request_.checkpoint != 0) {
      base::fail("checkpoint {} is damaged. Leave --id out to take the newest that is whole",
                 request_.checkpoint);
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
    const store::Checkpoint checkpoint = store_->describe(id);
    if (!checkpoint.manifest) throw store::Damaged(checkpoint.damage);
    manifest_ = *checkpoint.manifest;
    patience_ += base::Seconds(static_cast<double>(manifest_.totals.image_bytes) / kSlowestBytesPerSecond);
    if (!restorer_) restorer_.emplace(criu_bridge::find_criu(settings_.criu), meeting_->room());
    follow_moves(manifest_.job);
    attempt_.emplace(settings_, *store_, manifest_, place_.rank, meeting_->hosts());
    settings_.path_map = attempt_->full_path_map();
    records_ = attempt_->records();
    require_conditions({settings_, manifest_, place_.rank, records_, meeting_->hosts(), meeting_->room(),
                        identity_ ? &*identity_ : nullptr, *input_});
    attempt_->before_rollback(*restorer_);
    base::hold_point("restart.restored");
  }

  std::string cannot_restart(store::CheckpointId id) const {
    return fmt::format("cannot restart rank {} from checkpoint {}: ", place_.rank, id);
  }

  void restore_newest_whole() {
    for (std::size_t tried = 0;; ++tried) {
      const store::CheckpointId id = std::stoull(first_says([&] { return propose(tried); }));
      const Note verdict = agree(note_from(cannot_restart(id), [&] { return restore(id), ""; }));
      if (verdict.kind == Note::Kind::Fine) return;
      attempt_.reset();
      manifest_ = {};
      has_fallen_back_ = true;
      if (is_first()) base::warn("checkpoint {} cannot be used: {}", id, verdict.text);
    }
  }

  std::unique_ptr<criu_bridge::OwnedChild> roll_back() {
    std::function<void()> undo;
    all_do([&] { undo = journal::plan_roll_back(settings_.dir, manifest_.id, place_.rank, settings_); });
    first_does([&] { job::adopt(settings_.dir, manifest_); });
    all_do(undo);
    all_do([&] { scratch().repeat_removals(records_); });
    all_do([&] { attempt_->put_files_back(); });
    std::unique_ptr<criu_bridge::OwnedChild> rank;
    all_do([&] { rank = attempt_->after_rollback(*restorer_); });
    attempt_.reset();
    return rank;
  }

  void announce() const {
    for (const std::string& remark : store::changed_inputs(manifest_, settings_.path_map))
      base::info("{}", remark);
    base::info("resuming {} rank{} from {}checkpoint {} in {}", ranks_, ranks_ == 1 ? "" : "s",
               has_fallen_back_ ? "the older " : "", manifest_.id, settings_.dir);
    if (output_->has_gone_elsewhere())
      base::info("what it printed before is shown by 'ckptpmpi output {}'", settings_.dir);
  }

  const criu_bridge::ShepherdRequest& request_;
  const base::Clock::time_point launched_ = base::Clock::now();
  const base::LaunchPlace place_ = base::launch_place();
  const std::shared_ptr<store::Store> store_ = job::Place(request_.dir).open_store();
  base::Settings settings_;
  base::Settings given_;                        // without the moves that we have found ourselves
  std::optional<store::JobIdentity> identity_;  // none for `ckptpmpi restart`
  streams::ScriptRun script_;                   // rank 0's
  std::optional<streams::PutBack> output_;
  std::optional<streams::Feed> input_;
  criu_bridge::Handover handover_;
  int ranks_ = 0;
  base::Seconds patience_{};
  std::optional<job::Lock> lock_;  // rank 0's, for as long as the job lives
  std::optional<Meeting> meeting_;
  store::Manifest manifest_;
  base::Records records_;
  bool has_fallen_back_ = false;
  std::optional<criu_bridge::Restorer> restorer_;
  std::optional<image::RankRestore> attempt_;
};

}  // namespace

void tend(const criu_bridge::ShepherdRequest& request, std::string_view mpi) {
  ::signal(SIGCHLD, SIG_DFL);
  int status = 0;
  try {
    status = Shepherd(request, mpi).run();
  } catch (const Refused&) {
    ::_exit(kExitRefused);
  } catch (const std::exception& error) {
    base::error("cannot restart from {}: {}", request.dir, error.what());
    end_launch(kExitRefused);
  }
  end_like(status);
}

}  // namespace shepherd
