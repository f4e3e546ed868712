#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <queue>

#include "store/disk.hpp"
#include "streams/mapped_file.hpp"
#include "streams/transcript.hpp"
#include "streams/transcript_entry.hpp"

namespace streams {
namespace {

constexpr std::size_t kChannels = 4;

struct Position {
  std::size_t segment = 0;
  std::size_t offset = 0;

  auto operator<=>(const Position&) const = default;
};

struct Entry {
  EntryHeader header;
  std::string_view bytes;
  Position end;
};

// One rank's. It ends at the first entry that is torn or damaged.
class Transcript {
 public:
  Transcript(const std::string& directory, int rank, std::uint64_t cut) {
    for (int segment = 0; store::exists(segment_file(directory, rank, segment)); ++segment) {
      segments_.emplace_back(segment_file(directory, rank, segment));
    }
    for (std::optional<Entry> entry = entry_at({}); entry; entry = entry_at(entry->end)) {
      const auto id = static_cast<std::uint64_t>(entry->header.number);
      const bool is_mark = entry->header.kind == kMarkEntry;
      if (is_mark && id > cut) break;
      if (is_mark) mark_ = id;
      if (entry->header.kind == kShortWriteEntry)
        short_writes_[entry->header.number] = std::stoull(std::string(entry->bytes));
      if (is_mark || cut == kWholeTranscript) cut_ = entry->end;
    }
  }

  std::size_t segments() const { return segments_.size(); }
  Position cut() const { return cut_; }
  std::uint64_t mark() const { return mark_; }

  std::optional<Entry> entry_at(Position at) const {
    while (at.segment < segments_.size() && at.offset == segments_[at.segment].bytes().size())
      at = {at.segment + 1, 0};
    if (at.segment == segments_.size()) return std::nullopt;
    const std::string_view rest = segments_[at.segment].bytes().substr(at.offset);
    if (rest.size() < sizeof(EntryHeader)) return std::nullopt;
    const EntryHeader header = EntryHeader::at_start_of(rest);
    const std::string_view bytes = rest.substr(sizeof header, header.size);
    if (EntryHeader::of(header.kind, header.number, bytes).encoded() != header.encoded()) return std::nullopt;
    return Entry{header, bytes, {at.segment, at.offset + sizeof header + bytes.size()}};
  }

  // Call it for the entries in their order.
  Entry as_printed(Entry entry) {
    const auto left = short_writes_.find(entry.header.number);
    if (left == short_writes_.end() || entry.header.kind >= kChannels) return entry;
    entry.bytes = entry.bytes.substr(0, left->second);
    left->second -= entry.bytes.size();
    return entry;
  }

 private:
  std::vector<MappedFile> segments_;
  std::map<std::int64_t, std::size_t> short_writes_;  // by time
  Position cut_;
  std::uint64_t mark_ = 0;
};

// Joins one rank's writes into lines.
class LineMaker {
 public:
  using Take = std::function<void(const Line&)>;

  explicit LineMaker(int rank) : rank_(rank) {}

  void add(const Entry& entry, bool is_before_cut, const Take& take) {
    if (entry.header.kind >= kChannels) return;
    Unfinished& line = lines_.at(entry.header.kind);
    for (std::string_view rest = entry.bytes; !rest.empty();) {
      const std::string_view piece = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
      rest.remove_prefix(piece.size());
      line.text += piece;
      line.before_cut += is_before_cut ? piece.size() : 0;
      line.time = entry.header.number;
      if (piece.ends_with('\n')) finish(entry.header.kind, take);
    }
  }

  void finish(std::size_t channel, const Take& take) {
    Unfinished& line = lines_.at(channel);
    if (!line.text.empty())
      take({static_cast<Channel>(channel), line.text, line.before_cut, line.time, rank_});
    line.text.clear();
    line.before_cut = 0;
  }

 private:
  struct Unfinished {
    std::string text;
    std::size_t before_cut = 0;
    std::int64_t time = 0;
  };

  int rank_;
  std::array<Unfinished, kChannels> lines_;
};

}  // namespace

std::vector<int> ranks_in_transcripts(const std::string& directory) {
  std::vector<int> ranks;
  for (const std::string& name : store::entries_of(directory)) {
    int rank = -1;
    std::from_chars(name.data(), name.data() + name.size(), rank);
    if (name == fmt::format("{}.0", rank)) ranks.push_back(rank);
  }
  std::ranges::sort(ranks);
  return ranks;
}

void for_each_line(const std::string& directory, std::span<const int> ranks, std::uint64_t cut,
                   const std::function<void(const Line&)>& take) {
  struct Next {
    Entry entry;
    std::size_t source;
    bool is_after_cut;

    // The hosts' clocks may differ, but nothing from after the cut comes before anything from before it.
    auto order() const { return std::tuple(is_after_cut, entry.header.number, source); }
    bool operator<(const Next& other) const { return order() > other.order(); }
  };
  std::vector<Transcript> transcripts;
  std::vector<LineMaker> makers(ranks.begin(), ranks.end());
  std::priority_queue<Next> next;
  const auto queue = [&](std::size_t source, Position at) {
    if (const std::optional<Entry> entry = transcripts[source].entry_at(at)) {
      next.push({*entry, source, entry->end > transcripts[source].cut()});
    }
  };
  for (const int rank : ranks) {
    transcripts.emplace_back(directory, rank, cut);
    queue(transcripts.size() - 1, {});
  }
  while (!next.empty()) {
    const Next first = next.top();
    next.pop();
    makers[first.source].add(transcripts[first.source].as_printed(first.entry), !first.is_after_cut, take);
    queue(first.source, first.entry.end);
  }
  for (LineMaker& maker : makers) {
    for (std::size_t channel = 0; channel < kChannels; ++channel) maker.finish(channel, take);
  }
}

std::uint64_t last_mark(const std::string& directory, int rank, std::uint64_t cut) {
  return Transcript(directory, rank, cut).mark();
}

void cut_transcript(const std::string& directory, int rank, std::uint64_t cut) {
  const Transcript transcript(directory, rank, cut);
  // From the end, so that a crash leaves no gap.
  for (std::size_t segment = transcript.segments(); segment-- > transcript.cut().segment;) {
    const std::string path = segment_file(directory, rank, static_cast<int>(segment));
    const int result = segment > transcript.cut().segment
                           ? ::unlink(path.c_str())
                           : ::truncate(path.c_str(), static_cast<off_t>(transcript.cut().offset));
    if (result != 0) base::fail_errno("cannot shorten {}", path);
  }
}

}  // namespace streams
