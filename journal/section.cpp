#include "journal/section.hpp"

#include <algorithm>
#include <cstdio>
#include <map>

#include "base/error.hpp"
#include "base/paths.hpp"
#include "base/values.hpp"
#include "job/journal_place.hpp"
#include "journal/disks.hpp"
#include "platform/processes.hpp"
#include "store/disk.hpp"

namespace journal {
namespace {

constexpr std::string_view kHeldPrefix = "held-";
constexpr std::size_t kHeldDigits = 6;
constexpr std::size_t kLongestProgress = std::size_t{1} << 30;

bool is_held_name(std::string_view name) {
  return name.starts_with(kHeldPrefix) && name.size() > kHeldPrefix.size() + kHeldDigits;
}

void move_section(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0 && errno != ENOENT) base::fail_errno("cannot move {}", from);
  store::sync_dir(base::parent_of(from));
}

// The steps that were the first to name each file. An inode number may come back for another file.
class FirstSteps {
 public:
  StoredRecord* find(const StoredRecord& stored) const {
    if (stored.file.inode == 0) return nullptr;
    if (const auto found = by_path_.find({stored.file.inode, stored.record.path}); found != by_path_.end())
      return found->second;
    const auto found = by_birth_.find({stored.file.inode, stored.file.born});
    return found != by_birth_.end() && stored.record.fact != Fact::Made ? found->second : nullptr;
  }

  void add(const StoredRecord& stored, StoredRecord* first) {
    by_path_[{stored.file.inode, stored.record.path}] = first;
    if (stored.file.born != 0) by_birth_[{stored.file.inode, stored.file.born}] = first;
  }

 private:
  std::map<std::pair<std::uint64_t, std::string>, StoredRecord*> by_path_;
  std::map<std::pair<std::uint64_t, std::int64_t>, StoredRecord*> by_birth_;
};

// The appends of several processes to one file lie among one another, so the oldest step takes them all out.
void gather_appends(std::vector<Step>& steps) {
  FirstSteps appending;
  FirstSteps rewriting;
  for (Step& step : steps) {
    StoredRecord& stored = step.stored;
    if (stored.record.fact == Fact::Length) rewriting.add(stored, &stored);
    if (stored.record.fact != Fact::Made && stored.record.fact != Fact::Appending) continue;
    StoredRecord* first = appending.find(stored);
    appending.add(stored, first != nullptr ? first : &stored);
    if (first == nullptr) {
      stored.is_pinned = rewriting.find(stored) != nullptr;
      continue;
    }
    std::ranges::copy(std::exchange(stored.appends, {}), std::back_inserter(first->appends));
    first->is_other_boot = first->is_other_boot || stored.is_other_boot;
    first->lost_until = std::max(first->lost_until, std::exchange(stored.lost_until, std::nullopt));
    // Ranks that come at the same moment take their tickets in any order.
    if (stored.record.fact == Fact::Made && first->record.path == stored.record.path) {
      first->record.fact = Fact::Made;
      first->record.number = 0;
    }
    step.is_void = true;
  }
  for (Step& step : steps) {
    StoredRecord* first = step.stored.record.fact == Fact::Length ? appending.find(step.stored) : nullptr;
    if (first != nullptr) first->is_pinned = true;
    std::ranges::stable_sort(step.stored.appends, {}, &Append::offset);
  }
}

}  // namespace

std::vector<std::string> Section::log_names() const {
  std::vector<std::string> names = store::entries_of(directory);
  for (std::string& name : names) {
    if (name.ends_with(kEndSuffix)) name.resize(name.size() - kEndSuffix.size());
  }
  std::erase_if(names, [](const std::string& name) { return !name.ends_with(kLogSuffix); });
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

void Section::begin() const {
  store::create_private_file(directory + "/begun");
  store::sync_dir(directory);
}

void Section::load() {
  has_begun = store::exists(directory + "/begun");
  const std::string progress = store::read_whole(directory + "/left", kLongestProgress).value_or("");
  std::vector<std::uint64_t> numbers;
  for (const std::string_view word : base::split_list(progress, " \n"))
    numbers.push_back(base::to_number(word));
  const std::uint64_t left = numbers.empty() ? UINT64_MAX : numbers.front();
  if (left == 0 && numbers.size() == 1) return;
  for (const std::string& name : log_names()) {
    const std::string& path = logs.emplace_back(fmt::format("{}/{}", directory, name));
    LogContents contents = read_log(path);
    if (contents.damaged) damaged_logs.push_back(path);
    for (const auto& [file, more] : contents.visits)
      std::ranges::copy(more, std::back_inserter(visits[file]));
    for (StoredRecord& stored : contents.records) steps.push_back({std::move(stored), logs.size() - 1});
  }
  std::ranges::stable_sort(steps, {}, [](const Step& step) { return step.stored.ticket; });
  for (std::size_t place = 0; place < steps.size(); ++place) steps[place].place = place;
  gather_appends(steps);
  std::erase_if(steps, [&](const Step& step) {
    return step.place >= left && !std::binary_search(numbers.begin() + 1, numbers.end(), step.place);
  });
}

void Section::record_progress(std::size_t left) const {
  std::size_t unbroken = 0;
  while (unbroken < left && steps[unbroken].place == unbroken) ++unbroken;
  std::string text = std::to_string(unbroken);
  for (std::size_t index = unbroken; index < steps.size(); ++index) {
    if (index < left || steps[index].is_held) text += fmt::format(" {}", steps[index].place);
  }
  store::replace_file(directory + "/left", text + '\n');
}

void Section::retire() const {
  const std::string period_dir = base::parent_of(directory);
  if (std::ranges::none_of(steps, &Step::is_held)) {
    // In one step, since the logs without their progress would be undone a second time.
    const std::string undone = fmt::format("{}/undone-{}", period_dir, base::name_of(directory));
    store::remove_tree(undone);
    move_section(directory, undone);
    store::remove_tree(undone);
    return;
  }
  ::unlink((directory + "/begun").c_str());
  if (!is_held_name(base::name_of(directory))) {
    std::uint64_t last = 0;
    for (const std::string& name : store::entries_of(period_dir)) {
      if (is_held_name(name)) last = std::max(last, base::to_number(name.substr(kHeldPrefix.size())));
    }
    move_section(directory,
                 fmt::format("{}/{}{:0{}}-{}", period_dir, kHeldPrefix, last + 1, kHeldDigits, domain));
  }
}

std::vector<Section> sections_of(const std::string& dir, std::uint64_t period) {
  const std::string period_dir = job::JournalPlace(dir).period_dir(period);
  std::vector<std::string> names = store::entries_of(period_dir);
  std::ranges::sort(names, {}, [](const std::string& name) { return std::pair(!is_held_name(name), name); });
  std::vector<Section> sections;
  for (const std::string& name : names) {
    std::string domain = is_held_name(name) ? name.substr(kHeldPrefix.size() + kHeldDigits + 1) : name;
    if (domain != kSharedDomain && !domain.starts_with(kDiskDomainPrefix) &&
        !domain.starts_with(kBootDomainPrefix)) {
      continue;
    }
    sections.push_back({period, fmt::format("{}/{}", period_dir, name), std::move(domain)});
  }
  return sections;
}

}  // namespace journal
