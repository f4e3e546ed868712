// The rank's other processes, and the pipes and sockets between them and to other ranks.
#include <thread>

#include "channels/channels.hpp"
#include "runtime/participant.hpp"
#include "runtime/world.hpp"

namespace runtime {
namespace {

// For all of the job's processes to run, and get out of what was in the way.
constexpr base::Seconds kTimeBetweenCuts{0.005};

class WithCompany final : public Participant {
 public:
  using Participant::Participant;

  void save() override {
    if (checkpoint.may_share) return survey();
    if (files::may_have_members()) base::fail("a hook has started a process. Start it after the checkpoint");
  }

  void after_fork() override {
    if (checkpoint.may_share)
      checkpoint.members_snapshots =
          checkpoint.company.finish_saving(checkpoint.records, checkpoint.files_to_sync);
  }

  void all_forked() override { checkpoint.company.begin_period(); }

  void restore() override {
    if (!checkpoint.may_share) return;
    channels::Remade remade =
        channels::remake(channels_, files::redirects(), checkpoint.rank.settings, all_gather);
    checkpoint.company.bring_back(checkpoint.handover, checkpoint.capture, std::move(remade.ends),
                                  remade.redirects);
    highest_of(0);  // no rank runs on while another's listening sockets are still missing
  }

  void go_on() override {
    checkpoint.company.release();
    if (is_cut_again_) std::this_thread::sleep_for(kTimeBetweenCuts);
  }

 private:
  void survey() {
    std::optional<channels::Survey> survey;
    const control::Verdict verdict = agree([&](control::Tally& tally) {
      survey.emplace(checkpoint.company.gather(checkpoint.rank.tool), checkpoint.rank.number);
      tally.sums[0] = survey->may_reach_other_ranks() ? 1 : 0;
    });
    if (verdict.sums[0] > 0) survey.value().compare([this](const auto& step) { return agree(step); });
    channels_ = survey.value().finish(checkpoint.records);
  }

  control::Verdict agree(const std::function<void(control::Tally&)>& step) {
    const control::Attempt& attempt = checkpoint.cut.attempt;
    control::Tally tally;
    try {
      step(tally);
    } catch (const base::PassingError& error) {
      tally.again = checkpoint.rank.host->has_patience(attempt, error);
      if (!tally.again) tally.failure = error.what();
    } catch (const std::exception& error) {
      tally.failure = error.what();
    }
    control::Verdict verdict =
        checkpoint.rank.plane->agree(attempt, control::Step::Survey, tally, [] { peers().make_progress(); });
    if (verdict.kind == control::Verdict::Kind::Go) return verdict;
    is_cut_again_ = verdict.kind == control::Verdict::Kind::Again;
    // A peer may have been told to go, and have begun to drain, before this rank lost its link.
    if (!is_cut_again_) peers().abandon_drain();
    throw GivenUp();
  }

  channels::Saved channels_;
  bool is_cut_again_ = false;
};

}  // namespace

std::unique_ptr<Participant> company(Checkpoint& checkpoint) {
  return std::make_unique<WithCompany>(checkpoint);
}

}  // namespace runtime
