#include "job/data_sets.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/log.hpp"
#include "base/resize.hpp"
#include "job/layout.hpp"
#include "job/moves.hpp"
#include "store/checksum.hpp"
#include "store/codec.hpp"
#include "store/disk.hpp"
#include "store/rank_reader.hpp"

namespace job {
namespace {

constexpr const char* kCutName = "/cut";
constexpr std::size_t kLongestCut = 4096;
constexpr std::size_t kLargestProgramSearched = std::size_t{1} << 30;
constexpr const char* kRecordsStream = "records";

template <class Codec, class Cut>
void transcribe_cut(Codec& codec, Cut& cut) {
  codec.fields(cut.period, cut.world_ranks, cut.first_rank, cut.is_resumable, cut.was_asked_for);
}

// The first release wrote none.
CommitCut read_cut(const std::string& place, const store::Manifest& manifest) {
  CommitCut cut{.world_ranks = manifest.job.ranks};
  const std::optional<std::string> bytes = store::read_whole(place + kCutName, kLongestCut);
  if (!bytes) return cut;
  store::Decoder decoder(*bytes);
  std::uint64_t sum = 0;
  decoder.fields(sum);
  store::require(sum == store::checksum(decoder.rest), "its checksum differs");
  transcribe_cut(decoder, cut);
  return cut;
}

Commit read_commit(const std::string& job_dir, const std::string& set, store::Checkpoint checkpoint) {
  Commit commit{set, store::data_set_dir(job_dir, set), std::move(checkpoint), {}, false};
  const std::string place = store::checkpoint_dir(commit.dir, commit.checkpoint.id);
  commit.is_finished = store::is_finished(job_dir) || store::exists(place + '/' + store::kFinishedName);
  try {
    if (commit.checkpoint.manifest) commit.cut = read_cut(place, *commit.checkpoint.manifest);
  } catch (const store::Damaged& damage) {
    commit.checkpoint.manifest.reset();
    commit.checkpoint.damage = fmt::format("{}{} is damaged: {}", place, kCutName, damage.what());
  }
  return commit;
}

std::string script_of(const store::JobIdentity& identity) {
  constexpr std::array kEndings{".py", ".R", ".r", ".pl", ".jl", ".rb", ".jar"};
  for (const std::string& word : identity.arguments) {
    if (std::ranges::any_of(kEndings, [&](const char* ending) { return word.ends_with(ending); }))
      return std::filesystem::path(word).filename();
  }
  return {};
}

// A preloaded shell asks too, and must not be taken for the job.
bool may_open_data_sets(const std::string& program) {
  return store::read_whole(program, kLargestProgramSearched).value_or("").find("ckpt_data_open") !=
         std::string::npos;
}

bool may_take_over(const Commit& commit, const store::JobIdentity& now, const base::Settings& settings) {
  const store::JobIdentity& saved = commit.job().identities.front();
  return settings.accept.inputs && saved.array_index == now.array_index &&
         (is_same_program(saved, now) || may_open_data_sets(now.program));
}

}  // namespace

void write_cut(const std::string& place, const CommitCut& cut) {
  store::Encoder body;
  transcribe_cut(body, cut);
  store::Encoder whole;
  whole.fields(store::checksum(body.bytes));
  store::replace_file(place + kCutName, whole.bytes + body.bytes);
}

void put_commit_records(store::RankWriter& writer, const base::Records& records) {
  store::Encoder encoder;
  for (const auto& [name, contents] : records) {
    encoder.array(name);
    encoder.array(contents);
  }
  if (!records.empty()) writer.put(kRecordsStream, encoder.bytes);
}

base::Records commit_records(const Commit& commit, int rank) {
  store::RankReader reader(commit.dir, commit.checkpoint.manifest.value(), rank);
  const std::string bytes = reader.size(kRecordsStream) ? reader.get(kRecordsStream) : "";
  base::Records records;
  for (store::Decoder decoder(bytes); !decoder.rest.empty();) {
    std::string name;
    decoder.array(name);
    decoder.array(records[name]);
  }
  return records;
}

std::vector<Commit> live_commits(const std::string& job_dir, const std::string& set) {
  std::vector<store::Checkpoint> all = store::list_checkpoints(store::data_set_dir(job_dir, set));
  std::vector<Commit> commits;
  for (auto checkpoint = all.rbegin(); checkpoint != all.rend(); ++checkpoint) {
    if (checkpoint->superseded) continue;
    Commit commit = read_commit(job_dir, set, std::move(*checkpoint));
    if (!commits.empty() && commit.is_finished != commits.front().is_finished) break;
    commits.push_back(std::move(commit));
  }
  return commits;
}

std::vector<std::vector<Commit>> unfinished_commits(const std::string& job_dir) {
  std::vector<std::vector<Commit>> sets;
  for (const std::string& set : store::data_set_names(job_dir)) {
    std::vector<Commit> commits = live_commits(job_dir, set);
    if (!commits.empty() && !commits.front().is_finished) sets.push_back(std::move(commits));
  }
  return sets;
}

void mark_data_sets_finished(const std::string& job_dir) {
  for (const std::string& set : store::data_set_names(job_dir)) {
    const std::string dir = store::data_set_dir(job_dir, set);
    for (const store::CheckpointId id : store::committed_ids(dir)) {
      const std::string mark = store::checkpoint_dir(dir, id) + '/' + store::kFinishedName;
      if (!store::exists(mark)) store::replace_file(mark, "");
    }
  }
}

// The files go back to the newest commit of any set. So a set that is seldom committed holds no period back.
// One of only some ranks says nothing about the period that the others are in.
void drop_periods_before_commits(const std::string& job_dir) noexcept {
  try {
    std::uint64_t oldest = 0;
    for (const std::vector<Commit>& commits : unfinished_commits(job_dir)) {
      const Commit& last = commits.back();
      if (last.checkpoint.manifest && last.job().ranks == last.cut.world_ranks)
        oldest = std::max(oldest, last.cut.period);
    }
    for (const store::CheckpointId id : journal_ids(job_dir)) {
      if (id < oldest) store::remove_tree(journal_dir(job_dir, id));
    }
  } catch (const std::exception& error) {
    base::log_line(base::LogLevel::Debug, error.what());  // the next commit tries again
  }
}

std::uint64_t make_commit_period(const std::string& job_dir) {
  std::uint64_t period = 1;
  for (const auto& ids : {store::committed_ids(job_dir), store::partial_ids(job_dir), journal_ids(job_dir)}) {
    if (!ids.empty()) period = std::max(period, ids.back() + 1);
  }
  const std::string place = journal_dir(job_dir, period);
  if (store::mkdir_private(place.c_str()) != 0) store::make_private_dir(place);
  return period;
}

bool is_same_program(const store::JobIdentity& saved, const store::JobIdentity& now) {
  return std::filesystem::path(saved.program).filename() == std::filesystem::path(now.program).filename() &&
         script_of(saved) == script_of(now);
}

std::string difference_from_commit(const Commit& commit, const store::JobIdentity& now,
                                   std::optional<int> ranks, const base::Settings& settings) {
  const std::vector<base::PathMapping> map = path_map_for(commit.job(), now, settings);
  for (const store::JobIdentity& saved : commit.job().identities) {
    // The build for the other MPI lies in another directory.
    store::JobIdentity alike = now;
    if (is_same_program(saved, now)) alike.program = saved.program;
    if (store::difference(saved, alike, map).empty()) return {};
    const std::vector<std::string> arguments = store::map_identity(saved, map).arguments;
    for (std::size_t at = 0; at < std::min(arguments.size(), now.arguments.size()); ++at)
      alike.arguments[at] =
          base::Resize{commit.cut.world_ranks, ranks}.undo(arguments[at], now.arguments[at]);
    if (store::difference(saved, alike, map).empty()) return {};
  }
  return store::difference(commit.job().identities.front(), now, map);
}

std::string refusal_for_data_sets(const base::Settings& settings, const store::JobIdentity& now,
                                  std::optional<int> ranks) {
  for (const std::vector<Commit>& commits : unfinished_commits(settings.dir)) {
    const auto whole = std::ranges::find_if(
        commits, [](const Commit& commit) { return commit.checkpoint.manifest.has_value(); });
    if (whole == commits.end()) {
      return fmt::format(
          "every commit of the data set {} in {} is damaged or unreadable ({}). Restore the directory from a "
          "backup, or set CKPT_RESTART=never to start afresh",
          commits.front().set, settings.dir, commits.front().checkpoint.damage);
    }
    const std::string change = difference_from_commit(*whole, now, ranks, settings);
    if (change.empty() || may_take_over(*whole, now, settings)) continue;
    const bool is_other_task = whole->job().identities.front().array_index != now.array_index;
    return fmt::format(
        "{} holds the data set {} of another {}, which has not finished: {}. Set CKPT_DIR to another "
        "directory, {}or set CKPT_RESTART=never to discard that work and start afresh",
        settings.dir, whole->set, is_other_task ? "task of a job array" : "job", change,
        is_other_task ? "" : "set CKPT_ACCEPT=inputs to go on from its data, ");
  }
  return {};
}

}  // namespace job
