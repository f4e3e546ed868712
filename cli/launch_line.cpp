#include "cli/launch_line.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/launcher.hpp"
#include "base/paths.hpp"
#include "base/values.hpp"

namespace cli {
namespace {

constexpr std::string_view kPlaceholder = "{n}";
constexpr std::string_view kSettingPrefix = "CKPT_";

}  // namespace

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string_view dir : base::split_list(base::variable("PATH"), ":")) {
    std::string candidate = base::joined_path(std::string(dir), name);
    if (::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return name;
}

std::vector<LaunchLine::Assignment> LaunchLine::assignments(std::string_view prefix) const {
  std::vector<Assignment> found;
  const auto scan = [&](std::size_t word, std::size_t start, std::size_t end) {
    const std::string_view item = std::string_view(words_[word]).substr(start, end - start);
    const std::size_t equals = item.find('=');
    if (!item.starts_with(prefix) || equals == std::string_view::npos) return;
    found.push_back(
        {std::string(item.substr(0, equals)), word, start + equals + 1, item.size() - equals - 1});
  };
  for (std::size_t at = 0; at < words_.size(); ++at) {
    const std::string& word = words_[at];
    const std::string_view before = at > 0 ? std::string_view(words_[at - 1]) : "";
    if (word.starts_with("--export=") || before == "--export") {
      for (std::size_t start = before == "--export" ? 0 : word.find('=') + 1; start < word.size();) {
        const std::size_t end = std::min(word.find(',', start), word.size());
        scan(at, start, end);
        start = end + 1;
      }
    } else if (word.find('=') != std::string::npos) {
      scan(at, 0, word.size());
    } else if (before.starts_with('-') && before.ends_with("env") && word.starts_with(prefix) &&
               at + 1 < words_.size()) {
      found.push_back({word, at + 1, 0, words_[at + 1].size()});
    }
  }
  return found;
}

base::Settings LaunchLine::settings() const {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  for (const Assignment& assignment : assignments(kSettingPrefix)) {
    const std::string prefix = assignment.name + '=';
    std::erase_if(variables, [&prefix](const std::string& variable) { return variable.starts_with(prefix); });
    variables.push_back(prefix + words_[assignment.word].substr(assignment.start, assignment.size));
  }
  std::vector<const char*> environment(variables.size() + 1);
  std::ranges::transform(variables, environment.begin(), &std::string::c_str);
  return base::read_settings(environment.data());
}

void LaunchLine::set(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), 1);
  change(name, [&](std::string_view) { return value; });
}

void LaunchLine::change(std::string_view name, const std::function<std::string(std::string_view)>& value) {
  const std::vector<Assignment> all = assignments(name);
  for (auto assignment = all.rbegin(); assignment != all.rend(); ++assignment) {
    if (assignment->name != name) continue;
    std::string& word = words_[assignment->word];
    word.replace(assignment->start, assignment->size,
                 value(word.substr(assignment->start, assignment->size)));
  }
}

bool LaunchLine::has_rank_placeholder() const { return words_for(1) != words_; }

std::vector<std::string> LaunchLine::words_for(int ranks) const {
  std::vector<std::string> words = words_;
  for (std::string& word : words) {
    for (std::size_t at = 0; (at = word.find(kPlaceholder, at)) != std::string::npos;) {
      word.replace(at, kPlaceholder.size(), std::to_string(ranks));
    }
  }
  return words;
}

}  // namespace cli
