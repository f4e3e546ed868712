// What shepherds say to each other, and its encoding. Those of one launch are of one release.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shepherd {

struct Note {
  enum class Kind : char { Fine = '0', Damaged = '1', Refused = '2' };  // by gravity

  Kind kind = Kind::Fine;
  std::string text;               // if it is fine, only rank 0's is heard
  std::set<std::string> words{};  // a verdict has those of all ranks. None may hold a space
};

Note note_of_death(int rank);

// The notes of some ranks in one round.
struct Report {
  Note note;                   // the gravest; among equals, the lowest rank's
  int author = 0;              // of that one
  std::vector<int> awaited{};  // those whose notes have yet to come

  void add(const Report& other);
  bool is_refusal() const { return note.kind == Note::Kind::Refused; }
  bool awaits_only(int rank) const { return awaited.size() == 1 && awaited.front() == rank; }
  // All have come, and none has anything to say.
  bool is_plain() const { return awaited.empty() && note.kind == Note::Kind::Fine && note.words.empty(); }
};

// The shepherds that one delegate speaks for.
struct Group {
  std::uint64_t ticket = 0;  // random, so that an answer which repeats it is of this launch
  std::uint64_t host = 0;
  std::vector<int> ranks;  // the delegate, and then the others in rising order

  bool operator==(const Group&) const = default;
};

// The decoders throw base::Error.
std::string encode(const Report& report);
Report decode_report(std::string_view bytes);
std::string encode(std::span<const Group> groups);
std::vector<Group> decode_groups(std::string_view bytes);

}  // namespace shepherd
