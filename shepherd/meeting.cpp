#include "shepherd/meeting.hpp"

#include <poll.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/quiet_thread.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

constexpr base::Seconds kWatchEvery{0.5};
// Between a delegate's taking the address and its listening there, or while its queue is full.
constexpr base::Seconds kTimeToReachDelegate{2};
constexpr int kExitOnRefusal = 1;

Admission try_to_join(const Venue& venue, base::Seconds patience) {
  Neighbours neighbours(venue.rank, venue.ranks);
  for (Wait wait; wait.so_far() < kTimeToReachDelegate; std::this_thread::sleep_for(wait.next_nap())) {
    for (const std::string& address : {venue.address_of_root(), venue.address_of_delegate()}) {
      if (std::optional<Link> link = Link::dial(address)) return join_as_member(venue, std::move(*link));
    }
    if (neighbours.listen(venue.address_of_delegate())) break;
  }
  return join_as_delegate(venue, std::move(neighbours), patience);
}

}  // namespace

std::string Venue::address_of_delegate() const {
  const std::string name = fmt::format("{} {} {} {} {}", CKPT_VERSION, ::geteuid(), host, ranks, launch);
  return fmt::format("@ckptpmpi-meeting-{:016x}", store::checksum(name));
}

std::string Venue::address_of_root() const { return address_of_delegate() + "-root"; }

// One that died before this process looked at its parent shows by having closed the ranks' output.
void Venue::require_launcher() const {
  pollfd output{STDERR_FILENO, 0, 0};
  const bool is_unheard = ::poll(&output, 1, 0) > 0 && (output.revents & POLLERR) != 0;
  if (ranks > 1 && (::getppid() != launcher || is_unheard)) base::fail("the launcher has died");
}

Meeting::Meeting(const Venue& venue, base::Seconds patience) : hosts_(venue.ranks) {
  Admission admission;
  while (!admission.role)
    admission = venue.rank == 0 ? open_as_root(venue, patience) : try_to_join(venue, patience);
  role_ = std::move(admission.role);
  room_ = venue.place + '/' + admission.room;
  corner_ = fmt::format("{}/corners/{:016x}", room_, venue.host);
  std::size_t admitted = 0;
  for (const Group& group : admission.groups) admitted += group.ranks.size();
  if (admitted != hosts_.size())
    base::fail("rank {} is one of {}, but rank 0 is one of {}", venue.rank, venue.ranks, admitted);
  for (const Group& group : admission.groups) {
    for (const int rank : group.ranks) hosts_.at(rank) = group.host;
    if (group.ranks.front() == venue.rank) store::make_private_dir(corner_);
  }
  if (venue.ranks > 1) watch_ = base::quiet_thread([this] { keep_watch(); });
}

Note Meeting::agree(const Note& own, base::Seconds patience) {
  const std::lock_guard lock(mutex_);
  ++round_;
  return role_->agree(own, patience);
}

void Meeting::keep_watch() {
  std::unique_lock lock(mutex_);
  Wait wait;
  for (int round = round_; !wake_.wait_for(lock, kWatchEvery, [this] { return is_over_; });) {
    if (std::exchange(round, round_) != round_) wait = {};
    try {
      if (wait.so_far() > kTimeForOthersToRefuse && role_->look_out(wait)) ::_exit(kExitOnRefusal);
    } catch (const base::Error& error) {
      base::debug("{}", error.what());  // the next round meets with it too
    }
  }
}

void Meeting::end_watch() {
  if (!watch_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
  }
  wake_.notify_one();
  watch_.join();
}

void Meeting::leave() noexcept {
  try {
    end_watch();
    if (const std::unique_ptr<Role> role = std::move(role_)) role->leave();
  } catch (const std::exception&) {
    return;  // the next launch removes the room
  }
}

}  // namespace shepherd
