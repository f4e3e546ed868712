// One rank's part in the waves: between its gate and its children on one side and its parent on the other.
// A pure state machine; the caller carries the messages and tells the time.
//
// Commits are made only while some rank is needy, that is, has been behind for longer than its patience. A
// rank has none the first time that it falls behind, and four times as much after each time that it was
// needy. Without that, two groups of ranks that each fall behind for a moment after every commit (through a
// forced target, or a hold) would justify each other's commits for ever. New holds are permitted only while
// some rank is starved: needy, and with its gate idle for its patience too. Otherwise a rank that is about to
// leave its hold lets a peer into the next one, which then cannot end without it.
#pragma once

#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "seqnum/census.hpp"
#include "seqnum/gate.hpp"
#include "seqnum/ledger.hpp"

namespace seqnum {

class Negotiator {
 public:
  Negotiator(int rank, std::size_t children, Gate& gate);

  void close_gate();
  void open_gate();

  // Begins a wave, and returns the poll for each child. A wave that is not `live` belongs to no negotiation
  // that this rank is in, and only collects frees.
  std::vector<Poll> pass_down(const Poll& poll, bool live);
  void take(std::size_t child, const Report& report, bool live);
  // Ends the wave, once each child has reported.
  Report report(base::Deadline now);

  // Would this rank report something new?
  bool has_news(base::Deadline now) const { return gate_.has_news() || now >= alarm(); }
  // When has_news() turns true by itself.
  base::Deadline alarm() const;

 private:
  struct Patience {
    base::Clock::duration span{};
    base::Deadline needy_at = kNever;
    base::Deadline starved_at = kNever;
    std::uint64_t episode = 0;
    bool needy = false;
    bool starved = false;
  };

  Standing own_standing(const Gate::News& news, base::Deadline now);

  std::uint32_t rank_;
  std::size_t children_;
  Gate& gate_;
  Ledger ledger_;
  Census census_;
  Standing below_;
  Patience patience_;
};

}  // namespace seqnum
