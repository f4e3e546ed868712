#include "streams/log_file.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "streams/mapped_file.hpp"

namespace streams {
namespace {

constexpr std::uint64_t kSampleSize = 4096;

// A terminal, which Open MPI puts between a rank and its output, may end a line in either way.
std::uint64_t key_of(std::string_view line) {
  return store::checksum(line.substr(0, line.find_last_not_of("\r\n") + 1));
}

// "[1,0]<stdout>:", "[0] " or " 0: ", for Open MPI, MPICH and srun.
std::size_t label_size(std::string_view line) {
  if (line.starts_with('[')) {
    const std::size_t end = line.find_first_not_of("0123456789,", 1);
    for (const std::string_view tail : {"]<stdout>: ", "]<stderr>: ", "]<stdout>:", "]<stderr>:", "] "}) {
      if (end != std::string_view::npos && line.substr(end).starts_with(tail)) return end + tail.size();
    }
  }
  const std::size_t end = line.find_first_not_of(" 0123456789");
  return end != 0 && end != std::string_view::npos && line.substr(end).starts_with(": ") ? end + 2 : 0;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

// The line's entry and the size of its label, which Open MPI may or may not end with a space.
template <class Lines>
auto look_up(Lines& lines, std::string_view line) {
  const std::size_t label = label_size(line);
  for (const std::size_t skipped : {std::size_t{0}, label, label - (label > 0 ? 1 : 0)}) {
    const auto found = lines.find(key_of(line.substr(skipped)));
    if (found != lines.end()) return std::pair(&found->second, skipped);
  }
  return std::pair(static_cast<decltype(&lines.begin()->second)>(nullptr), label);
}

// MPICH's launcher reports a killed rank on standard output. Returns the size of that report, if one begins
// here.
std::size_t obituary_size(std::string_view text) {
  constexpr std::string_view kBegin = "=\n=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES\n";
  constexpr std::array<std::string_view, 4> kLines{"=", "YOUR APPLICATION TERMINATED",
                                                   "This typically refers", "Please see the FAQ"};
  const std::size_t rule_end = text.find_first_not_of('=');
  if (rule_end == 0 || rule_end == std::string_view::npos || !text.substr(rule_end - 1).starts_with(kBegin))
    return 0;
  std::string_view rest = text;
  const auto continues = [&](std::string_view start) { return rest.starts_with(start); };
  while (std::ranges::any_of(kLines, continues)) take_line(rest);
  return text.size() - rest.size();
}

struct Row {
  std::string_view printed;   // a line, or what it has of the job's
  std::string_view message;   // one of ours
  std::string_view obituary;  // with the newline that it begins with
};

Row take_row(std::string_view& text) {
  const std::string_view line = take_line(text);
  if (const std::size_t size = obituary_size(text); size > 0) {
    text.remove_prefix(size);
    return {line.substr(0, line.size() - 1), {}, {&line.back(), size + 1}};
  }
  const std::size_t ours = std::min(line.find("ckptpmpi: "), line.size());
  return {line.substr(0, ours), line.substr(ours), {}};
}

template <class Counts>
void count_bytes(Counts& counts, std::string_view text, int each) {
  for (const char byte : text) counts.at(static_cast<unsigned char>(byte)) += byte != '\r' ? each : 0;
}

bool is_whole_and_early(const Line& line) {
  return line.before_cut == line.text.size() && line.text.ends_with('\n');
}

}  // namespace

LogFile::LogFile(std::string path, std::uint64_t start, const Lines& lines)
    : path_(std::move(path)), start_(start) {
  lines([&](const Line& line) {
    count_bytes(early_bytes_, line.text.substr(0, line.before_cut), 1);
    if (line.before_cut > 0)
      last_early_.push_back({line.rank, std::string(line.text.substr(0, line.before_cut))});
    if (last_early_.size() > kSampleSize) last_early_.pop_front();
    if (is_whole_and_early(line)) return;
    late_ += line.text.substr(line.before_cut);
    Known& known = lines_[key_of(line.text)];
    ++known.late;
    known.early_bytes = std::max(known.early_bytes, line.before_cut);
  });
  for (const LastLine& line : last_early_) last_early_counts_[key_of(line.text)] = 0;
  lines([&](const Line& line) {
    const auto last = last_early_counts_.find(key_of(line.text.substr(0, line.before_cut)));
    if (line.before_cut > 0 && last != last_early_counts_.end()) ++last->second;
    const std::uint64_t key = key_of(line.text);
    if (line.before_cut == 0 || (sampled_ >= kSampleSize && !lines_.contains(key))) return;
    ++sampled_;
    lines_[key].early += is_whole_and_early(line) ? 1 : 0;
  });
}

std::string_view LogFile::region_of(std::string_view file) const {
  return file.substr(std::min<std::size_t>(start_, file.size()));
}

// Nothing unless the region begins with the early output and no other.
std::optional<std::size_t> LogFile::end_of_early_bytes(std::string_view region) const {
  ByteCounts missing = early_bytes_;
  std::int64_t left = std::reduce(missing.begin(), missing.end());
  if (left == 0) return 0;
  for (std::string_view rest = region; !rest.empty();) {
    for (const char& byte : take_row(rest).printed) {
      if (byte == '\r') continue;
      if (--missing.at(static_cast<unsigned char>(byte)) < 0) return std::nullopt;
      if (--left == 0) return &byte + 1 - region.data();
    }
  }
  return std::nullopt;
}

// Those at the end of a rank's early output that the region lacks.
std::vector<std::string> LogFile::lost_lines(std::string_view region) const {
  if (end_of_early_bytes(region)) return {};
  auto unseen = last_early_counts_;
  std::string printed;
  for (std::string_view rest = region; !rest.empty();) {
    const std::string_view line = take_row(rest).printed;
    std::uint64_t* count = line.empty() ? nullptr : look_up(unseen, line).first;
    if (count != nullptr && *count > 0) {
      --*count;
    } else {
      printed += line;
    }
  }
  // The launcher may have mixed a line with another, and the cut may have fallen into one.
  const auto is_in_other_line = [&](std::string_view text) {
    return printed.find(text.substr(0, text.find_last_not_of("\r\n") + 1)) != std::string::npos;
  };
  std::set<int> complete;
  std::vector<std::string> lost;
  for (auto line = last_early_.rbegin(); line != last_early_.rend(); ++line) {
    std::uint64_t& count = unseen[key_of(line->text)];
    const bool is_blank = line->text.find_first_not_of("\r\n") == std::string::npos;
    if (count == 0 || (!is_blank && is_in_other_line(line->text))) complete.insert(line->rank);
    if (complete.contains(line->rank)) continue;
    --count;
    lost.push_back(line->text);
  }
  std::ranges::reverse(lost);
  return lost;
}

void LogFile::append_lost_output() const {
  const MappedFile file(path_);
  const std::string_view region = region_of(file.bytes());
  std::string text;
  for (const std::string& line : lost_lines(region)) text += line;
  if (text.empty()) return;
  const std::string_view begun = region.substr(region.rfind('\n') + 1);
  if (text.starts_with(begun)) text.erase(0, begun.size());
  const base::ScopedFd out(::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!out) base::fail_errno("cannot write to {}", path_);
  store::write_to(out.get(), std::as_bytes(std::span(text)), path_);
}

bool LogFile::holds_early_output() const {
  const MappedFile file(path_);
  std::string_view rest = region_of(file.bytes());
  if (end_of_early_bytes(rest)) return true;
  auto unseen = lines_;
  std::uint64_t seen = 0;
  // Not all: lines of two ranks may have been mixed.
  while (!rest.empty() && 2 * seen < sampled_) {
    Known* known = look_up(unseen, take_row(rest).printed).first;
    if (known == nullptr || (known->early == 0 && known->early_bytes == 0)) continue;
    ++seen;
    if (known->early > 0) {
      --known->early;
    } else {
      known->early_bytes = 0;
    }
  }
  return 2 * seen >= sampled_ ||
         (seen > 0 && 2 * (seen + lost_lines(region_of(file.bytes())).size()) >= sampled_);
}

// Nothing if somebody else has written too.
std::optional<LogFile::Edit> LogFile::edit_by_bytes(std::string_view region) const {
  const std::optional<std::size_t> end = end_of_early_bytes(region);
  if (!end) return std::nullopt;
  ByteCounts late{};
  count_bytes(late, late_, 1);
  Edit edit{*end, ""};
  for (std::string_view rest = region.substr(*end); !rest.empty();) {
    const Row row = take_row(rest);
    count_bytes(late, row.printed, -1);
    edit.rest += row.message;
  }
  return std::ranges::min(late) >= 0 ? std::optional(edit) : std::nullopt;
}

LogFile::Edit LogFile::edit_by_lines(std::string_view region) {
  Edit edit{region.size(), ""};
  for (std::string_view rest = region; !rest.empty();) {
    const std::size_t offset = region.size() - rest.size();
    const Row row = take_row(rest);
    std::string_view stays = row.printed;
    const auto [known, label] = look_up(lines_, row.printed);
    if (known != nullptr && !stays.empty() && known->early > 0) {
      --known->early;
    } else if (known != nullptr && !stays.empty() && known->late > 0) {
      --known->late;
      stays = stays.substr(0, known->early_bytes > 0 ? label + std::exchange(known->early_bytes, 0) : 0);
    }
    if (stays != row.printed || !row.obituary.empty()) edit.from = std::min(edit.from, offset);
    if (edit.from <= offset) edit.rest.append(stays).append(row.message);
  }
  return edit;
}

void LogFile::remove_late_output() {
  const MappedFile file(path_);
  const std::string_view region = region_of(file.bytes());
  std::optional<Edit> edit = edit_by_bytes(region);
  if (!edit) edit = edit_by_lines(region);
  if (region.substr(edit->from) == edit->rest) return;

  const base::ScopedFd out(::open(path_.c_str(), O_RDWR | O_CLOEXEC));
  if (!out) base::fail_errno("cannot write to {}", path_);
  // Another writer may have added to it meanwhile.
  std::array<char, 4096> piece{};
  ::lseek(out.get(), static_cast<off_t>(file.bytes().size()), SEEK_SET);
  for (ssize_t got = 0; (got = base::read_full(out.get(), piece.data(), piece.size())) > 0;) {
    edit->rest.append(piece.data(), static_cast<std::size_t>(got));
  }
  const auto from = static_cast<off_t>(start_ + edit->from);
  ::lseek(out.get(), from, SEEK_SET);
  store::write_to(out.get(), std::as_bytes(std::span(edit->rest)), path_);
  if (::ftruncate(out.get(), from + std::ssize(edit->rest)) != 0)
    base::fail_errno("cannot shorten {}", path_);
}

}  // namespace streams
