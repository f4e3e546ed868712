#include "malleable/data_set.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/log.hpp"
#include "malleable/redistribute.hpp"
#include "runtime/own_checkpoints.hpp"
#include "store/checksum.hpp"
#include "store/resize.hpp"

namespace malleable {
namespace {

using Nanoseconds = std::chrono::nanoseconds;

constexpr std::size_t kLongestName = 200;
constexpr int kFirstAgents = 4;
constexpr base::Seconds kLookPeriod{0.05};  // for a resize request, which is a file

std::string checked_name(const char* name) {
  if (name == nullptr || *name == '\0') throw Failure{CKPT_DATA_ERR_NAME, "the name is missing"};
  if (std::string_view(name).size() > kLongestName) {
    throw Failure{CKPT_DATA_ERR_NAME, fmt::format("the name is longer than {} bytes", kLongestName)};
  }
  return name;
}

void require_argument(bool holds, const char* otherwise) {
  if (!holds) throw Failure{CKPT_DATA_ERR_ARGUMENT, otherwise};
}

const Description* find_in(const std::vector<Description>& arrays, std::string_view name) {
  const auto found = std::ranges::find(arrays, name, &Description::name);
  return found == arrays.end() ? nullptr : &*found;
}

std::int64_t to_nanoseconds(double seconds) {
  return std::chrono::duration_cast<Nanoseconds>(base::Seconds(seconds)).count();
}

double to_seconds(std::int64_t nanoseconds) { return base::Seconds(Nanoseconds(nanoseconds)).count(); }

}  // namespace

DataSet::DataSet(MPI_Comm comm, const char* name, bool has_result)
    : settings_(runtime::settings()), group_(comm) {
  const Failure invalid = attempt(CKPT_DATA_ERR_ARGUMENT, [&] {
    require_argument(has_result, "the place for the set is null");
    name_ = checked_name(name);
    if (name_.find('/') != std::string::npos) throw Failure{CKPT_DATA_ERR_NAME, "the name has a slash"};
    registration_.emplace(name_);
  });
  group_.enter(Call::Open, store::checksum(name_), invalid);
  learn_hosts();
  if (settings_.dir.empty()) {
    if (group_.rank() == 0) base::warn("CKPT_DIR is not set, so the data set {} is not saved", name_);
    return;
  }
  dir_ = store::data_set_dir(settings_.dir, name_);
  group_.agree(attempt(CKPT_DATA_ERR_STORAGE, [&] {
    if (group_.rank() == 0) {
      store::JobRecord record = store::read_job_record(settings_.dir).value_or(store::JobRecord{});
      record = {store::checksum(name_), group_.size(), {runtime::identity()}, {}, record.mpi};
      job_.emplace(store::Job::open_data_set(settings_.dir, name_, settings_.keep, std::move(record)));
    }
    agent_.emplace(Agent::Place{dir_, group_.rank(), group_.size(), first_on_host_, settings_.compression,
                                job_ ? &*job_ : nullptr});
  }));
}

void DataSet::learn_hosts() {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(group_.comm(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  first_on_host_ = group_.rank();
  MPI_Bcast(&first_on_host_, 1, MPI_INT, 0, host);
  MPI_Comm_size(host, &most_agents_);
  MPI_Comm_free(&host);
  MPI_Allreduce(MPI_IN_PLACE, &most_agents_, 1, MPI_INT, MPI_MAX, group_.comm());
  advised_agents_ = agents_ = std::min(kFirstAgents, most_agents_);
}

std::list<DataSet::Array>::iterator DataSet::find(std::string_view name) {
  return std::ranges::find_if(arrays_, [name](const Array& array) { return array.description.name == name; });
}

std::vector<std::int64_t> DataSet::gather_starts(std::int64_t local_count) const {
  std::vector<std::int64_t> starts(static_cast<std::size_t>(group_.size()) + 1);
  MPI_Allgather(&local_count, 1, MPI_INT64_T, &starts[1], 1, MPI_INT64_T, group_.comm());
  std::partial_sum(starts.begin(), starts.end(), starts.begin(), [](std::int64_t sum, std::int64_t count) {
    return std::min(sum + count, kLargestArray + 1);
  });
  return starts;
}

void DataSet::protect(const char* name, void* buffer, std::int64_t count, MPI_Datatype type,
                      std::int64_t layout) {
  std::list<Array> added;
  Description description;
  const Failure invalid = attempt(CKPT_DATA_ERR_ARGUMENT, [&] {
    description.name = checked_name(name);
    if (find(description.name) != arrays_.end()) {
      throw Failure{CKPT_DATA_ERR_DUPLICATE, fmt::format("the array {} is protected already", name)};
    }
    require_argument(count >= 0 && count <= kLargestArray, "the count is negative or too large");
    const ElementType& element = added.emplace_back(buffer, type).type;
    description.signature = element.signature();
    description.distribution = {
        layout == kGivenBlocks ? 0 : count, element.size(), layout, group_.size(), {}};
  });
  group_.enter(Call::Protect, store::checksum(encode({description})), invalid);

  Distribution& distribution = description.distribution;
  if (layout == kGivenBlocks) {
    distribution.starts = gather_starts(count);
    distribution.count = distribution.starts.back();
  }
  Array& array = added.front();
  group_.agree(attempt(CKPT_DATA_ERR_ARGUMENT, [&] {
    require_argument(distribution.is_valid(), "the layout is unknown, or the array is too large");
    const auto bytes = static_cast<std::size_t>(distribution.held_by(group_.rank()).size());
    require_argument(buffer != nullptr || bytes == 0 || array.type.may_be_absolute(), "the buffer is null");
    array.copy.emplace(agent_ ? bytes : 0);
  }));
  array.description = std::move(description);
  arrays_.splice(arrays_.end(), added);
}

void DataSet::unprotect(const char* name) {
  const std::string_view text = name != nullptr ? name : "";
  group_.enter(Call::Unprotect, store::checksum(text));
  const auto array = find(text);
  if (array == arrays_.end())
    throw Failure{CKPT_DATA_ERR_NAME, fmt::format("no array '{}' is protected", text)};
  settle();
  arrays_.erase(array);
}

void DataSet::settle() {
  const store::CheckpointId id = std::exchange(writing_, 0);
  if (id == 0) return;
  const Agent::Report report = agent_->collect();
  const store::Totals& own = report.totals;
  std::array sums{static_cast<std::int64_t>(own.stored_bytes), static_cast<std::int64_t>(own.image_bytes)};
  std::array longest{to_nanoseconds(own.pause_seconds), to_nanoseconds(own.write_seconds)};
  group_.combine(sums, MPI_SUM);
  group_.combine(longest, MPI_MAX);
  last_write_ = Nanoseconds(longest[1]);
  try {
    group_.agree(report.failure);
    group_.agree(attempt(CKPT_DATA_ERR_STORAGE, [&] {
      if (!job_ || report.committed) return;
      job_->commit(id, {static_cast<std::uint64_t>(sums[0]), static_cast<std::uint64_t>(sums[1]),
                        to_seconds(longest[0]), to_seconds(longest[1]), own.stop});
      job_->sweep();
    }));
  } catch (const Failure& failure) {
    if (job_) {
      job_->abandon(id);
      attempt(CKPT_DATA_ERR_STORAGE, [&] { job_->require_ownership(); });  // so that the next one can succeed
    }
    lost_commit_ = {CKPT_DATA_ERR_STORAGE, "a commit was not saved: " + failure.why};
  }
}

void DataSet::report_lost_commit() {
  if (lost_commit_.code != 0) throw std::exchange(lost_commit_, {});
}

void DataSet::commit() {
  const base::Clock::time_point called = base::Clock::now();
  const std::int64_t interval =
      group_.enter(Call::Commit, 0, {}, last_commit_ ? Nanoseconds(called - *last_commit_).count() : 0);
  if (!agent_) return;
  settle();
  if (last_commit_)
    advised_agents_ = advise_agents(agents_, most_agents_, last_write_, Nanoseconds(interval));
  auto id = static_cast<std::int64_t>(job_ ? job_->reserve() : 0);
  group_.combine({&id, 1}, MPI_MAX);

  Agent::Task task{static_cast<store::CheckpointId>(id), {}, {}, agents_, {}};
  std::vector<Description> descriptions;
  for (const Array& array : arrays_) {
    if (job_) descriptions.push_back(array.description);
    if (array.description.distribution.saved_by(group_.rank()).size() == 0) continue;
    array.type.pack(array.buffer, array.copy->bytes());
    task.streams.emplace_back(array.description.stream(), array.copy->bytes());
  }
  task.description = encode(descriptions);
  task.totals.stop = runtime::told_to_stop();
  task.totals.pause_seconds = base::seconds_since(called);
  writing_ = task.id;
  last_commit_ = base::Clock::now();
  agent_->start(std::move(task));
  report_lost_commit();
}

void DataSet::wait(Call call) {
  // Ranks that have disagreed on their way to closing still owe the last commit.
  const Failure differing = attempt(CKPT_DATA_ERR_DISAGREE, [&] { group_.enter(call); });
  if (differing.code == 0 || call == Call::Close) settle();
  if (differing.code != 0) throw Failure(differing);
  report_lost_commit();
}

DataSet::Saved DataSet::read_saved(const store::Checkpoint& checkpoint) const {
  std::string manifest;
  std::string arrays;
  group_.agree(attempt(CKPT_DATA_ERR_DAMAGED, [&] {
    if (!job_) return;
    if (!checkpoint.manifest) throw store::Damaged(checkpoint.damage);
    manifest = store::encode(*checkpoint.manifest);
    arrays = store::RankReader(dir_, *checkpoint.manifest, 0).get(kDescriptionStream);
    decode_descriptions(arrays, checkpoint.manifest->job.ranks);
  }));
  group_.share(manifest);
  group_.share(arrays);
  Saved saved{store::decode_manifest(manifest), {}};
  saved.arrays = decode_descriptions(arrays, saved.manifest.job.ranks);
  return saved;
}

// Returns false if there is no commit.
template <class Use>
bool DataSet::with_newest_whole(Use use) {
  if (!agent_) return false;
  settle();
  std::vector<store::Checkpoint> commits;
  group_.agree(attempt(CKPT_DATA_ERR_STORAGE, [&] {
    if (job_) commits = store::restart_candidates(dir_);
    std::erase_if(commits, [](const store::Checkpoint& commit) { return commit.superseded; });
  }));
  std::int64_t count = std::ssize(commits);
  group_.combine({&count, 1}, MPI_MAX);
  commits.resize(static_cast<std::size_t>(count));
  for (const store::Checkpoint& commit : commits) {
    try {
      use(read_saved(commit));
      return true;
    } catch (Failure& failure) {
      if (failure.code == CKPT_DATA_ERR_COUNT && &commit != commits.data()) {
        // The program has sized its arrays by a commit that then proved damaged, and must not do so again.
        group_.agree(attempt(CKPT_DATA_ERR_STORAGE, [&] {
          if (job_) store::supersede_others(dir_, commit.manifest.value());
        }));
        failure.why +=
            ". That is in the newest whole commit, which ckpt_data_saved_count describes from now on";
      }
      if (failure.code != CKPT_DATA_ERR_DAMAGED) throw;
      if (job_)
        base::warn("data set {}: passing over commit {} for an older one: {}", name_, commit.id, failure.why);
    }
  }
  if (commits.empty()) return false;
  throw Failure{
      CKPT_DATA_ERR_DAMAGED,
      "every commit is damaged; try 'ckptpmpi verify --repair', or set CKPT_RESTART=never to start afresh"};
}

std::int64_t DataSet::saved_count(const char* name) {
  const std::string_view text = name != nullptr ? name : "";
  group_.enter(Call::Count, store::checksum(text));
  std::int64_t count = CKPT_DATA_ERR_NAME;
  with_newest_whole([&](const Saved& saved) {
    if (const Description* array = find_in(saved.arrays, text)) count = array->distribution.count;
  });
  return count;
}

const Description& DataSet::saved_match(const Saved& saved, const Description& wanted) {
  const Description* found = find_in(saved.arrays, wanted.name);
  if (found == nullptr) throw Failure{CKPT_DATA_ERR_NAME, fmt::format("no array {} was saved", wanted.name)};
  const Distribution& was = found->distribution;
  if (found->signature != wanted.signature || was.element_size != wanted.distribution.element_size) {
    throw Failure{CKPT_DATA_ERR_TYPE, fmt::format("the array {} was saved with another type, of {} bytes",
                                                  wanted.name, was.element_size)};
  }
  if (was.count != wanted.distribution.count) {
    throw Failure{CKPT_DATA_ERR_COUNT, fmt::format("the array {} was saved with {} elements, not {}",
                                                   wanted.name, was.count, wanted.distribution.count)};
  }
  return *found;
}

bool DataSet::restore() {
  group_.enter(Call::Restore);
  const bool restored = with_newest_whole([this](const Saved& saved) {
    for (const Array& array : arrays_) saved_match(saved, array.description);
    for (const Description& array : saved.arrays) {
      if (find(array.name) == arrays_.end()) {
        throw Failure{CKPT_DATA_ERR_NAME, fmt::format("the saved array {} is not protected", array.name)};
      }
    }
    Redistributor redistributor(group_, dir_, saved.manifest);
    for (const Array& array : arrays_) {
      redistributor.fetch(saved_match(saved, array.description), array.description.distribution,
                          array.copy->bytes());
    }
    group_.agree(attempt(CKPT_DATA_ERR_STORAGE, [&] {
      if (!job_) return;
      store::supersede_others(dir_, saved.manifest);
      base::info("data set {}: restored commit {}, saved by {} ranks, on {}", name_, saved.manifest.id,
                 saved.manifest.job.ranks, group_.size());
      const std::string change =
          store::difference(saved.manifest.job.identities.front(), runtime::identity(), settings_.path_map);
      if (!change.empty()) {
        base::warn("data set {} was saved by another job: {}. Set CKPT_RESTART=never to start afresh", name_,
                   change);
      }
    }));
  });
  if (restored) {
    for (const Array& array : arrays_) array.type.unpack(array.copy->bytes(), array.buffer);
  } else if (settings_.restart == base::RestartPolicy::Require) {
    throw Failure{CKPT_DATA_ERR_DAMAGED, "CKPT_RESTART is 'require', but nothing has been saved"};
  }
  return restored;
}

int DataSet::probe_resize() {
  int wanted = 0;
  const Failure unreadable = attempt(CKPT_DATA_ERR_STORAGE, [&] {
    if (!job_ || (base::Clock::now() < next_look_ && !runtime::stop_wanted())) return;
    int world = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &world);
    const int requested = store::requested_ranks(settings_.dir).value_or(world);
    if (requested == world && !runtime::stop_wanted()) {
      next_look_ = base::deadline_in(kLookPeriod);
      return;
    }
    store::note_stopping(settings_.dir);
    wanted = requested;
  });
  wanted = static_cast<int>(group_.enter(Call::Probe, 0, unreadable, wanted));
  if (wanted > 0) runtime::note_told_to_stop();
  return wanted;
}

void DataSet::set_agents(int agents) {
  group_.enter(Call::Agents, static_cast<std::uint64_t>(agents));
  require_argument(agents > 0, "there must be at least one agent");
  advised_agents_ = agents_ = std::min(agents, most_agents_);
}

}  // namespace malleable
