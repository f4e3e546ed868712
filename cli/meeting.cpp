#include "cli/meeting.hpp"

#include <poll.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/host.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/local_socket.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace cli {
namespace {

constexpr std::size_t kLongestNote = 16384;
constexpr std::size_t kNumberSize = 16;
constexpr std::size_t kTicketSize = 2 * kNumberSize;  // a random number, then the host
constexpr base::Seconds kGrace{15};                   // rank 0 gives up first, since it knows who is missing

std::string random_number() {
  std::uint64_t number = 0;
  if (::getrandom(&number, sizeof number, 0) != sizeof number) base::fail_errno("cannot get random bytes");
  return fmt::format("{:016x}", number);
}

std::string random_ticket() {
  return fmt::format("{}{:016x}", random_number(), store::checksum(base::host_name()));
}

std::vector<std::uint64_t> hosts_in(std::string_view tickets) {
  std::vector<std::uint64_t> hosts;
  for (; !tickets.empty(); tickets.remove_prefix(kTicketSize)) {
    std::from_chars(&tickets[kNumberSize], tickets.data() + kTicketSize, hosts.emplace_back(), 16);
  }
  return hosts;
}

// Asks often at first and then ever less, so that a wait costs a sixteenth more and a file server little.
template <class Test>
bool poll_until(base::Seconds patience, const Test& is_done) {
  const base::Clock::time_point start = base::Clock::now();
  while (!is_done()) {
    const base::Seconds waited = base::Clock::now() - start;
    if (waited > patience) return false;
    std::this_thread::sleep_for(std::clamp(waited / 16, base::Seconds(0.0002), base::Seconds(0.5)));
  }
  return true;
}

// Whole or absent, but not durable: a note is of no use after a crash.
void post(const std::string& room, const std::string& name, std::string_view text) {
  const std::string draft = fmt::format("{}/draft-{}", room, name);
  store::write_to(store::create_private_file(draft).get(), std::as_bytes(std::span(text)), draft);
  if (::rename(draft.c_str(), fmt::format("{}/{}", room, name).c_str()) != 0) {
    base::fail_errno("cannot rename {}", draft);
  }
}

std::string note_name(int round, int rank) { return fmt::format("{}.{}", round, rank); }
std::string answer_name(int round) { return fmt::format("answer-{}", round); }

std::optional<std::string> read_answer(const std::string& room, int round, std::size_t limit) {
  // Opening the directory makes an NFS client forget that the file was not there.
  const std::string answers = room + "/answers";
  if (store::entries_of(answers).size() <= static_cast<std::size_t>(round)) return std::nullopt;
  return store::read_whole(fmt::format("{}/{}", answers, answer_name(round)), limit);
}

std::string encode(const Note& note) {
  return static_cast<char>(note.kind) + note.text.substr(0, kLongestNote - 1);
}

Note decode(std::string_view text) {
  if (text.empty()) base::fail("a note among the shepherds is empty");
  return {static_cast<Note::Kind>(text.front()), std::string(text.substr(1))};
}

// Hydra puts nothing in the environment that names a launch, but all its proxies are told the same address.
std::string hydra_address() {
  const std::string fd(base::variable("PMI_FD"));
  const pid_t proxy = fd.empty() ? ::getppid() : criu_bridge::peer_of(std::atoi(fd.c_str())).pid;
  const std::string words = criu_bridge::read_proc(fmt::format("/proc/{}/cmdline", proxy));
  const std::string_view option = "--control-port";
  const std::size_t place = words.find(option);
  if (place == std::string::npos || place + option.size() >= words.size()) return "";
  const std::string address = &words[place + option.size() + 1];
  return address.substr(address.rfind(':') + 1);  // the host's name may differ between proxies
}

}  // namespace

std::string launch_key() {
  if (std::string name(base::variable("PMIX_NAMESPACE")); !name.empty()) return name;
  if (std::string port = hydra_address(); !port.empty()) return "hydra " + port;
  return fmt::format("slurm {}.{}", base::variable("SLURM_JOB_ID"), base::variable("SLURM_STEP_ID"));
}

Meeting::Meeting(std::string place, int rank, int ranks, base::Seconds patience)
    : place_(std::move(place)), rank_(rank), ranks_(ranks), launcher_(::getppid()) {
  if (rank_ == 0) {
    open_room(patience);
  } else {
    find_room(patience);
  }
  ++round_;
}

// Otherwise a shepherd would wait for ranks that will never be started, and rank 0 would keep the lock.
// One that died before this process looked at its parent shows by having closed the ranks' output.
void Meeting::require_launcher() const {
  pollfd output{STDERR_FILENO, 0, 0};
  const bool is_unheard = ::poll(&output, 1, 0) > 0 && (output.revents & POLLERR) != 0;
  if (ranks_ > 1 && (::getppid() != launcher_ || is_unheard)) base::fail("the launcher has died");
}

void Meeting::require_room() const {
  require_launcher();
  if (!store::exists(room_)) base::fail("another launch has taken over the checkpoint directory");
}

void Meeting::open_room(base::Seconds patience) {
  room_ = fmt::format("{}/{}", place_, random_number());
  store::make_private_dir(room_ + "/answers");
  std::vector<std::string> tickets = gather(patience);
  tickets[0] = random_ticket();
  std::string all;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (tickets[rank].size() != kTicketSize) {
      store::remove_tree(room_);
      base::fail(
          "rank {} did not join the restart within {:.0f} s. Every rank must be given the same CKPT_DIR, "
          "on a file system that all hosts share",
          rank, patience.count());
    }
    all += tickets[rank];
  }
  hosts_ = hosts_in(all);
  post(room_ + "/answers", answer_name(round_), all);
}

void Meeting::find_room(base::Seconds patience) {
  const std::string ticket = random_ticket();
  std::set<std::string> visited;
  const auto is_ours = [&](const std::string& room) {
    if (!visited.contains(room)) post(room, note_name(round_, rank_), ticket);
    visited.insert(room);
    const std::optional<std::string> all = read_answer(room, round_, kTicketSize * ranks_);
    if (!all || all->size() != kTicketSize * ranks_ ||
        all->substr(kTicketSize * rank_, kTicketSize) != ticket)
      return false;
    hosts_ = hosts_in(*all);
    return true;
  };
  std::string trouble = "Every rank must be given the same CKPT_DIR, on a file system that all hosts share";
  const bool found = poll_until(patience + kGrace, [&] {
    require_launcher();
    for (const std::string& name : store::entries_of(place_)) {
      room_ = fmt::format("{}/{}", place_, name);
      try {
        if (is_ours(room_)) return true;
      } catch (const base::Error& error) {
        trouble = error.what();  // as a rule, a dead launch's room that rank 0 is removing
      }
    }
    return false;
  });
  if (!found) base::fail("rank {} did not meet rank 0 within {:.0f} s. {}", rank_, patience.count(), trouble);
}

std::vector<std::string> Meeting::gather(base::Seconds patience) {
  std::vector<std::string> notes(ranks_);
  const std::string prefix = fmt::format("{}.", round_);
  int missing = ranks_ - 1;
  poll_until(patience, [&] {
    require_room();
    for (const std::string& name : store::entries_of(room_)) {
      int rank = 0;
      if (name.starts_with(prefix)) std::from_chars(&name[prefix.size()], name.data() + name.size(), rank);
      if (rank <= 0 || rank >= ranks_ || !notes[rank].empty()) continue;
      notes[rank] = store::read_whole(fmt::format("{}/{}", room_, name), kLongestNote).value_or("");
      if (!notes[rank].empty()) --missing;
    }
    return missing == 0;
  });
  return notes;
}

Note Meeting::agree(const Note& own, base::Seconds patience) {
  Note gravest = own;
  if (rank_ == 0) {
    const std::vector<std::string> notes = gather(patience);
    for (int rank = 1; rank < ranks_; ++rank) {
      Note note = notes[rank].empty() ? Note{Note::Kind::Refused,
                                             fmt::format("rank {} has died or hangs in the restart", rank)}
                                      : decode(notes[rank]);
      if (note.kind > gravest.kind) gravest = std::move(note);
    }
    if (gravest.kind == Note::Kind::Refused) base::error("{}", gravest.text);
    post(room_ + "/answers", answer_name(round_), encode(gravest));
  } else {
    post(room_, note_name(round_, rank_), encode(own));
    std::optional<std::string> answer;
    const bool answered = poll_until(patience + kGrace, [&] {
      require_room();
      return (answer = read_answer(room_, round_, kLongestNote)).has_value();
    });
    if (!answered) base::fail("rank 0 has died or hangs in the restart, so rank {} gives up", rank_);
    gravest = decode(*answer);
  }
  ++round_;
  return gravest;
}

void Meeting::leave() noexcept {
  try {
    if (rank_ != 0) return post(room_, note_name(round_, rank_), encode({}));
    gather(kGrace);
    store::remove_tree(room_);
    ::rmdir(place_.c_str());
  } catch (const std::exception&) {
    return;  // the next launch removes the room
  }
}

}  // namespace cli
