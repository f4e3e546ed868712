#include "cli/data_sets.hpp"

#include <algorithm>
#include <vector>

#include "base/log.hpp"
#include "cli/variables.hpp"
#include "process/files/section.hpp"
#include "store/data_sets.hpp"
#include "store/disk.hpp"
#include "store/job.hpp"
#include "store/moves.hpp"
#include "store/rank_reader.hpp"

namespace cli {
namespace {

class CommitChooser {
 public:
  CommitChooser(const base::Settings& settings, int rank, int ranks,
                const std::function<Note(const Note&)>& agree)
      : settings_(settings), rank_(rank), ranks_(ranks), agree_(agree) {}

  ChosenCommits choose() const {
    std::vector<std::vector<store::Commit>> sets;
    all_do([&] { sets = store::unfinished_commits(settings_.dir); });
    std::vector<store::Commit> chosen;
    for (const std::vector<store::Commit>& commits : sets) {
      if (!commits.front().cut.is_resumable) continue;
      chosen.push_back(newest_whole(commits));
    }
    if (chosen.empty()) return {.epoch = {}, .records = {}, .adopt = [] {}};
    // A commit that has no epoch was the job's last.
    const store::Commit newest = std::ranges::max(chosen, {}, [](const store::Commit& commit) {
      return commit.cut.epoch != 0 ? commit.cut.epoch : UINT64_MAX;
    });
    ChosenCommits result{true, {}, {}, [dir = settings_.dir, chosen] { adopt(dir, chosen); }};
    if (newest.cut.epoch != 0) result.epoch = newest.cut.epoch;
    all_do([&] {
      for (const store::Commit& commit : chosen) {
        require_same_variables(commit);
        if (result.epoch) require_no_changes_between(commit, newest);
      }
      if (newest.cut.first_rank == 0 && rank_ < newest.job().ranks)
        result.records = store::commit_records(newest, rank_);
    });
    return result;
  }

 private:
  // Every commit gets an epoch here, so that a kill before the next one has something to go back to.
  static void adopt(const std::string& dir, std::vector<store::Commit> chosen) {
    for (store::Commit& commit : chosen) {
      store::supersede_others(commit.dir, commit.checkpoint.manifest.value());
      if (commit.cut.epoch != 0) continue;
      commit.cut.epoch = store::make_commit_epoch(dir);
      store::sync_dir(store::journal_dir(dir, commit.cut.epoch) + "/..");
      store::write_cut(store::checkpoint_dir(commit.dir, commit.checkpoint.id), commit.cut);
    }
  }

  template <class Step>
  void all_do(const Step& step) const {
    Note note;
    try {
      step();
    } catch (const std::exception& error) {
      note = {Note::Kind::Refused, error.what()};
    }
    agree_(note);
  }

  // Each checks the saved ranks that it would read for a block layout, which are then in its page cache.
  Note check_share(const store::Commit& commit) const {
    if (!commit.checkpoint.manifest) return {Note::Kind::Damaged, commit.checkpoint.damage};
    const std::int64_t saved = commit.job().ranks;
    try {
      for (auto one = rank_ * saved / ranks_; one < (rank_ + 1) * saved / ranks_; ++one)
        store::RankReader(commit.dir, *commit.checkpoint.manifest, static_cast<int>(one)).check();
      return {};
    } catch (const store::Damaged& damage) {
      return {Note::Kind::Damaged, damage.what()};
    } catch (const std::exception& error) {
      return {Note::Kind::Refused, fmt::format("cannot read the data set {}: {}", commit.set, error.what())};
    }
  }

  const store::Commit& newest_whole(const std::vector<store::Commit>& commits) const {
    for (const store::Commit& commit : commits) {
      const Note verdict = agree_(check_share(commit));
      if (verdict.kind == Note::Kind::Fine) return commit;
      if (rank_ == 0) {
        base::warn("data set {}: passing over commit {} for an older one: {}", commit.set,
                   commit.checkpoint.id, verdict.text);
      }
    }
    const std::string why = fmt::format(
        "every commit of the data set {} is damaged. Try 'ckptpmpi verify --repair' on {}; else restore it "
        "from a backup, or set CKPT_RESTART=never to start afresh",
        commits.front().set, settings_.dir);
    agree_({Note::Kind::Refused, why});
    throw base::Error(why);
  }

  // Only a set's first rank has a record of its variables, and after a resize only rank 0 is who it was.
  void require_same_variables(const store::Commit& commit) const {
    const store::CommitCut& cut = commit.cut;
    if (rank_ != cut.first_rank || (rank_ != 0 && ranks_ != cut.world_ranks) || settings_.accept.environment)
      return;
    base::Settings moved = settings_;
    moved.path_map = store::path_map_for(commit.job(), store::identify_this_process(), settings_);
    const std::string change = variable_difference(store::commit_records(commit, 0)["variables"], moved,
                                                   IfUnset::Differs, {cut.world_ranks, ranks_});
    if (change.empty()) return;
    base::fail(
        "{} holds the data set {} of another job, which has not finished: {}. Launch it with the old value, "
        "set CKPT_ACCEPT=environment to go on from its data all the same, or set CKPT_DIR to another "
        "directory",
        settings_.dir, commit.set, change);
  }

  // Groups of ranks with sets of their own commit at different moments, and a rollback has only one. The
  // epoch of a commit holds what its own ranks have written since.
  void require_no_changes_between(const store::Commit& commit, const store::Commit& newest) const {
    if (rank_ != 0 || settings_.accept.files || newest.job().ranks == newest.cut.world_ranks ||
        commit.cut.first_rank == newest.cut.first_rank || commit.cut.epoch == newest.cut.epoch ||
        process::files::sections_of(settings_.dir, commit.cut.epoch).empty()) {
      return;
    }
    base::fail(
        "the ranks of the data set {} have changed files since its last commit, but the job's files can only "
        "go "
        "back to the later commit of {}. To go on with those changes in place, set CKPT_ACCEPT=files. One "
        "set on "
        "all ranks avoids this",
        commit.set, newest.set);
  }

  const base::Settings& settings_;
  int rank_;
  int ranks_;
  const std::function<Note(const Note&)>& agree_;
};

}  // namespace

ChosenCommits choose_commits(const base::Settings& settings, int rank, int ranks,
                             const std::function<Note(const Note&)>& agree) {
  return CommitChooser(settings, rank, ranks, agree).choose();
}

}  // namespace cli
