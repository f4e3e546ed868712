#include "shepherd/notes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/words.hpp"
#include "criu_bridge/fields.hpp"
#include "store/manifest.hpp"

namespace shepherd {
namespace {

using criu_bridge::frame;

constexpr std::size_t kLongestComplaint = 16384;

[[noreturn]] void reject_note() { base::fail("a note among the shepherds is malformed"); }

std::string_view next_part(std::string_view& bytes) {
  const std::optional<std::string_view> part = criu_bridge::take_frame(bytes);
  if (!part) reject_note();
  return *part;
}

// As "0-63 128-128", since a host's ranks are mostly in a row.
std::string encode_ranks(const std::vector<int>& ranks) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}-{} ", ranks[first], ranks[last]);
  }
  return text;
}

std::vector<int> decode_ranks(std::string_view text) {
  std::vector<int> ranks;
  for (const std::string_view row : base::split(text, " ")) {
    const std::uint64_t last = base::to_number(row.substr(row.find('-') + 1));
    if (last >= store::kMostRanks || ranks.size() > store::kMostRanks) reject_note();
    for (std::uint64_t rank = base::to_number(row); rank <= last; ++rank)
      ranks.push_back(static_cast<int>(rank));
  }
  return ranks;
}

}  // namespace

Note note_of_death(int rank) {
  return {Note::Kind::Refused, fmt::format("rank {} has died in the restart. Launch the job again", rank)};
}

void Report::add(const Report& other) {
  if (other.note.kind > note.kind || (other.note.kind == note.kind && other.author < author)) {
    note.kind = other.note.kind;
    note.text = other.note.text;
    author = other.author;
  }
  note.words.insert(other.note.words.begin(), other.note.words.end());
  awaited.insert(awaited.end(), other.awaited.begin(), other.awaited.end());
}

std::string encode(const Report& report) {
  const Note& note = report.note;
  const std::size_t limit = note.kind == Note::Kind::Fine ? note.text.size() : kLongestComplaint;
  return frame(fmt::format("{}{}", static_cast<char>(note.kind), report.author)) +
         frame(note.text.substr(0, limit)) + frame(fmt::format("{}", fmt::join(note.words, " "))) +
         frame(encode_ranks(report.awaited));
}

Report decode_report(std::string_view bytes) {
  const std::string_view head = next_part(bytes);
  if (head.empty()) reject_note();
  Report report{{static_cast<Note::Kind>(head.front()), std::string(next_part(bytes))},
                static_cast<int>(base::to_number(head.substr(1)))};
  if (report.note.kind < Note::Kind::Fine || report.note.kind > Note::Kind::Refused) reject_note();
  for (const std::string_view word : base::split(next_part(bytes), " ")) report.note.words.emplace(word);
  report.awaited = decode_ranks(next_part(bytes));
  return report;
}

std::string encode(std::span<const Group> groups) {
  std::string bytes;
  for (const Group& group : groups) {
    bytes += frame(std::to_string(group.ticket)) + frame(std::to_string(group.host)) +
             frame(encode_ranks(group.ranks));
  }
  return bytes;
}

std::vector<Group> decode_groups(std::string_view bytes) {
  std::vector<Group> groups;
  while (!bytes.empty()) {
    groups.push_back({base::to_number(next_part(bytes)), base::to_number(next_part(bytes)),
                      decode_ranks(next_part(bytes))});
    if (groups.back().ranks.empty()) reject_note();
  }
  return groups;
}

}  // namespace shepherd
