#include <thread>

#include <algorithm>
#include "base/error.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "criu_bridge/fields.hpp"
#include "shepherd/roles.hpp"

namespace shepherd {
namespace {

constexpr base::Seconds kLookAtLauncherEvery{0.5};

// A delegate's death shows at once, and it gives up for all when others are late. So this has no limit.
std::optional<std::string> await_message(const Venue& venue, const Link& delegate) {
  while (!delegate.has_news(kLookAtLauncherEvery)) venue.require_launcher();
  return delegate.receive();
}

std::string loss_of(const std::string& delegate, int rank) {
  return fmt::format("{} has died in the restart or given it up, so rank {} gives up", delegate, rank);
}

class Member final : public Role {
 public:
  Member(Venue venue, Link link, int delegate)
      : venue_(std::move(venue)), link_(std::move(link)), delegate_(fmt::format("rank {}", delegate)) {}

  Note agree(const Note& own, base::Seconds /*patience*/) override {
    link_.send(encode(Report{own, venue_.rank}));
    const std::optional<std::string> verdict = await_message(venue_, link_);
    if (!verdict) throw base::Error(after_loss());
    return decode_report(*verdict).note;
  }

  bool look_out(Wait& /*wait*/) override {
    if (!link_.has_news()) return false;
    if (!link_.receive()) base::error("{}", after_loss());
    return true;
  }

  void leave() override { link_.hang_up(); }

 private:
  // The delegate may be about to say why it has given up, and this rank's exit could get it killed first.
  std::string after_loss() const {
    std::this_thread::sleep_for(base::kHeadStartOfRoot);
    return loss_of(delegate_, venue_.rank);
  }

  Venue venue_;
  Link link_;
  std::string delegate_;
};

}  // namespace

std::string Admission::welcome() const { return criu_bridge::frame(room) + encode(groups); }

Admission join_as_member(const Venue& venue, Link delegate) {
  delegate.send(std::to_string(venue.rank));
  const std::optional<std::string> welcome = await_message(venue, delegate);
  for (Wait wait; !welcome; std::this_thread::sleep_for(wait.next_nap())) {
    if (Link::dial(venue.address_of_root())) return {};
    if (wait.so_far() > base::kHeadStartOfRoot)
      throw base::Error(loss_of("the rank that speaks for this host", venue.rank));
  }
  std::string_view rest = *welcome;
  Admission admission{nullptr, std::string(criu_bridge::take_frame(rest).value_or("")), decode_groups(rest)};
  for (const Group& group : admission.groups) {
    if (std::ranges::find(group.ranks, venue.rank) == group.ranks.end()) continue;
    admission.role = std::make_unique<Member>(venue, std::move(delegate), group.ranks.front());
    return admission;
  }
  base::fail("rank {} has not been admitted to the restart", venue.rank);
}

}  // namespace shepherd
