#include <algorithm>
#include <bit>
#include <map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "shepherd/roles.hpp"
#include "shepherd/room.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

class Delegate final : public Role {
 public:
  Delegate(Venue venue, Neighbours neighbours, Seat seat)
      : venue_(std::move(venue)),
        neighbours_(std::move(neighbours)),
        seat_(std::move(seat)),
        root_was_seen_(seat_.sees_root()) {}

  Note agree(const Note& own, base::Seconds patience) override {
    for (Wait wait;; neighbours_.hear(wait.next_nap())) {
      const Report report = neighbours_.report(&own);
      const bool looks = wait.is_time_to_look();
      // Rank 0 learns of stragglers too, so that it can name them.
      if (!report.awaited.empty() && !looks) continue;
      const bool is_dead = looks && root_has_died();  // first: it may answer and then exit
      if (std::optional<Note> verdict = post_or_pass_on(report)) return std::move(*verdict);
      if (!looks) continue;
      venue_.require_launcher();
      seat_.require_presence();
      if (is_dead || (!root_was_seen_ && wait.so_far() > patience + kGrace))
        base::fail("rank 0 has died or hangs in the restart, so rank {} gives up", venue_.rank);
    }
  }

  bool look_out(Wait& /*wait*/) override {
    while (neighbours_.hear()) {
    }
    const bool is_dead = root_has_died();
    if (post_or_pass_on(neighbours_.report(nullptr))) {
      seat_.post(Report{});
      return true;
    }
    if (is_dead) base::error("rank 0 has died in the restart, so rank {} gives up", venue_.rank);
    return is_dead;
  }

  void leave() override {
    for (Wait wait; !neighbours_.still_there().empty(); neighbours_.hear(wait.next_nap())) {
      venue_.require_launcher();
      if (wait.is_time_to_look()) seat_.post(Report{{}, venue_.rank, neighbours_.still_there()});
    }
    seat_.post(Report{});
  }

 private:
  bool root_has_died() { return root_was_seen_ && !seat_.sees_root(); }

  std::optional<Note> post_or_pass_on(const Report& report) {
    seat_.post(report);
    const std::optional<std::string> verdict = seat_.take_answer();
    if (!verdict) return std::nullopt;
    neighbours_.tell(*verdict);
    return decode_report(*verdict).note;
  }

  Venue venue_;
  Neighbours neighbours_;
  Seat seat_;
  bool root_was_seen_;
};

// Any of the ranks may be missing along with rank 0, so a few hosts speak.
bool has_speaker(const Group& group) {
  return std::ranges::any_of(group.ranks,
                             [](int rank) { return std::has_single_bit(static_cast<unsigned>(rank)); });
}

// All groups, if the room has admitted `own`.
std::optional<std::vector<Group>> apply_to(Seat& seat, const Group& own) {
  if (seat.has_been_answered()) return std::nullopt;  // by a dead launch
  seat.post(own);
  const std::optional<std::string> answer = seat.take_answer();
  if (!answer) return std::nullopt;
  std::vector<Group> groups = decode_groups(*answer);
  if (std::ranges::find(groups, own) == groups.end()) return std::nullopt;
  return groups;
}

}  // namespace

Admission join_as_delegate(const Venue& venue, Neighbours neighbours, base::Seconds patience) {
  store::make_private_dir(venue.place);  // an NFS client would go on believing that it is missing
  Group own{store::random_id(), venue.host, {}};
  std::map<std::string, Seat> seats;  // by room
  const std::vector<int> root{0};
  std::optional<WaitToJoin> wait;
  base::Patience with_open_room(patience + kGrace);
  for (Wait naps;;) {
    venue.require_launcher();
    if (neighbours.hear(naps.next_nap(kShortestNapToJoin))) continue;
    const std::vector<std::string> rooms = store::entries_of(venue.place);
    // Only before it posts in a room, where rank 0 would go on counting its ranks.
    const bool has_new_room =
        !std::ranges::all_of(rooms, [&](const auto& room) { return seats.contains(room); });
    if (has_new_room && Link::dial(venue.address_of_root())) return {};
    own.ranks = neighbours.ranks();
    bool root_is_there = false;
    for (const std::string& room : rooms) {
      try {
        Seat& seat = seats.try_emplace(room, venue.place + '/' + room, venue.rank).first->second;
        if (std::optional<std::vector<Group>> groups = apply_to(seat, own)) {
          Admission admission{nullptr, room, std::move(*groups)};
          neighbours.stop_listening();
          neighbours.tell(admission.welcome());
          admission.role = std::make_unique<Delegate>(venue, std::move(neighbours), std::move(seat));
          return admission;
        }
        root_is_there |= seat.sees_root() || !with_open_room.has_run_out();
      } catch (const base::Error& error) {
        base::debug("{}", error.what());  // as a rule, a dead launch's room that rank 0 is removing
      }
    }
    if (root_is_there) {
      wait.reset();
    } else {
      if (!wait) wait.emplace(venue.place, venue.ranks, patience);
      wait->require_hope(root, has_speaker(own));
    }
  }
}

}  // namespace shepherd
