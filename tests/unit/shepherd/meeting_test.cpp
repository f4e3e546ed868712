#include "shepherd/meeting.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <future>
#include <numeric>

#include "base/error.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/local_socket.hpp"
#include "shepherd/room.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

using Kind = Note::Kind;
using Hosts = std::vector<std::uint64_t>;  // by rank

constexpr base::Seconds kLong{60};
constexpr base::Seconds kShort{0.01};
constexpr uid_t kOtherUser = 65534;

// A process that dies with this object. Locks show only between processes.
class Child {
 public:
  explicit Child(const std::function<void()>& body) : pid_(::fork()) {
    if (pid_ != 0) return;
    try {
      body();
    } catch (const base::Error&) {
      ::_exit(1);
    }
    ::_exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  void await_stop() const { ::waitpid(pid_, nullptr, WUNTRACED); }

 private:
  pid_t pid_;
};

class MeetingTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(place_.data()), nullptr); }
  void TearDown() override { store::remove_tree(place_); }

  Venue venue(int rank, const Hosts& hosts) const {
    return {place_, place_, hosts.at(rank), rank, static_cast<int>(hosts.size()), ::getppid()};
  }

  // Rank 0 starts last, so that the others see whatever is left in the place first.
  std::vector<std::string> on_all(const Hosts& hosts, const std::function<std::string(int, Meeting&)>& part) {
    std::vector<std::future<std::string>> running;
    for (int rank = static_cast<int>(hosts.size()) - 1; rank >= 0; --rank) {
      running.push_back(std::async(std::launch::async, [&, rank] {
        Meeting meeting(venue(rank, hosts), kLong);
        EXPECT_EQ(meeting.hosts(), hosts);
        return part(rank, meeting);
      }));
    }
    std::vector<std::string> results;
    results.reserve(running.size());
    for (std::future<std::string>& each : running) results.push_back(each.get());
    return results;
  }

  std::vector<std::string> verdicts_on(const std::vector<Note>& notes, const Hosts& hosts,
                                       bool leave = true) {
    return on_all(hosts, [&](int rank, Meeting& meeting) {
      const Note verdict = meeting.agree(notes[rank], kLong);
      if (leave) meeting.leave();
      return verdict.text;
    });
  }

  // What rank 0 hears if `victim` dies after it has joined.
  std::string verdict_on_death_of(int victim, const Hosts& hosts) {
    std::map<int, Child> others;
    for (int rank = 1; rank < std::ssize(hosts); ++rank) {
      others.try_emplace(rank, [&] {
        Meeting meeting(venue(rank, hosts), kLong);
        if (rank != victim) meeting.agree({}, kLong);
        ::raise(SIGSTOP);
      });
    }
    Meeting meeting(venue(0, hosts), kLong);
    others.at(victim).await_stop();
    others.erase(victim);
    return meeting.agree({}, kLong).text;
  }

  std::string place_ = testing::TempDir() + "meeting XXXXXX";
};

TEST_F(MeetingTest, AllHearTheGravestNoteOfTheLowestRank) {
  const std::vector<Note> notes{{Kind::Fine, "a"}, {}, {Kind::Damaged, "b"}, {Kind::Damaged, "c"}};
  for (const Hosts& hosts : {Hosts{1, 1, 1, 1}, {1, 2, 3, 4}, {1, 2, 2, 1}, {1, 2, 3, 2}, {1, 1, 2, 2}}) {
    EXPECT_EQ(verdicts_on(notes, hosts), std::vector<std::string>(4, "b"));
    EXPECT_FALSE(store::exists(place_));
  }
}

TEST_F(MeetingTest, AllHearTheWholeTextOfRank0AndTheWordsOfAll) {
  const std::string text(1 << 20, 'x');
  on_all({1, 1, 2, 2, 3}, [&](int rank, Meeting& meeting) {
    EXPECT_TRUE(meeting.agree({Kind::Fine, rank == 0 ? text : ""}, kLong).text == text);
    EXPECT_EQ(meeting.agree({Kind::Fine, "", {std::to_string(rank / 2)}}, kLong).words,
              (std::set<std::string>{"0", "1", "2"}));
    meeting.leave();
    return "";
  });
}

TEST_F(MeetingTest, AnswersOfADeadLaunchAreNotBelieved) {
  verdicts_on({{Kind::Fine, "old"}, {}, {}}, {1, 2, 2}, false);
  EXPECT_EQ(verdicts_on({{Kind::Fine, "new"}, {}, {}}, {1, 2, 2}), std::vector<std::string>(3, "new"));
}

TEST_F(MeetingTest, TheRoomHasOneFileForEachOtherHost) {
  Hosts hosts;
  for (std::uint64_t rank = 0; rank < 48; ++rank) hosts.push_back(rank % 4);
  on_all(hosts, [&](int rank, Meeting& meeting) {
    for (int round = 0; round < 5; ++round) meeting.agree({}, kLong);
    std::vector<std::string> files =
        rank == 0 ? store::entries_of(meeting.room()) : std::vector<std::string>();
    EXPECT_LE(files.size(), 3 + 2 * 3);  // for a moment a host may have two
    meeting.agree({}, kLong);
    meeting.leave();
    return "";
  });
}

TEST_F(MeetingTest, ARankThatNeverComesIsNamed) {
  const Hosts hosts{1, 2, 2};
  const Child other([&] { const Meeting meeting(venue(1, hosts), kLong); });
  try {
    const Meeting meeting(venue(0, hosts), base::Seconds(0.5));
    FAIL();
  } catch (const base::Error& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("rank 2 did not join")) << error.what();
  }
}

TEST_F(MeetingTest, ARankThatDiesIsNamedWhateverItsRole) {
  EXPECT_EQ(verdict_on_death_of(1, {1, 1}), note_of_death(1).text);
  EXPECT_EQ(verdict_on_death_of(1, {1, 2}), note_of_death(1).text);
  EXPECT_EQ(verdict_on_death_of(2, {1, 2, 2}), note_of_death(2).text);
}

// Within one process no lock shows, as on a file system that has none.
TEST_F(MeetingTest, AHostThatFallsSilentHasRefused) {
  const Hosts hosts{1, 2};
  auto silent = std::async(std::launch::async, [&] { const Meeting meeting(venue(1, hosts), kLong); });
  Meeting meeting(venue(0, hosts), kLong);
  silent.get();
  EXPECT_EQ(meeting.agree({}, kShort).text, "rank 1 has died or hangs in the restart");
}

TEST_F(MeetingTest, AnotherUserCanNeitherJoinNorStandInForADelegate) {
  if (::geteuid() != 0) GTEST_SKIP() << "being another user needs root";
  const Hosts hosts{1, 1};
  const Venue own = venue(0, hosts);
  const std::string address = own.address_of_root();
  {
    Neighbours neighbours(0, 2);
    ASSERT_TRUE(neighbours.listen(address));
    const Child stranger([&] {
      if (::setuid(kOtherUser) != 0) return;
      const base::ScopedFd socket = criu_bridge::connect_to(address);
      if (criu_bridge::send_bytes(socket.get(), criu_bridge::frame("1"))) ::raise(SIGSTOP);
    });
    stranger.await_stop();
    while (neighbours.hear()) {
    }
    EXPECT_EQ(neighbours.ranks(), std::vector{0});
  }
  const Child squatter([&] {
    if (::setuid(kOtherUser) != 0) return;
    const base::ScopedFd socket = criu_bridge::listen_at(address);
    ::raise(SIGSTOP);
  });
  squatter.await_stop();
  ASSERT_TRUE(criu_bridge::connect_to(address));
  EXPECT_EQ(verdicts_on({{Kind::Fine, "ours"}, {}}, hosts), std::vector<std::string>(2, "ours"));
}

TEST_F(MeetingTest, AHundredThousandRanksLeaveAFileForEachHost) {
  constexpr int kHosts = 500;
  constexpr int kOnEach = 200;
  const auto group_of = [](int host) {
    Group group{static_cast<std::uint64_t>(host), static_cast<std::uint64_t>(host),
                std::vector<int>(kOnEach)};
    std::iota(group.ranks.begin(), group.ranks.end(), host * kOnEach);
    return group;
  };
  Room room(place_, kHosts * kOnEach);
  const std::string path = place_ + '/' + room.name();
  std::vector<Seat> seats;
  for (int host = 1; host < kHosts; ++host) seats.emplace_back(path, host * kOnEach).post(group_of(host));
  room.collect();
  EXPECT_TRUE(room.missing_besides(group_of(0).ranks).empty());
  room.admit(group_of(0));
  for (Seat& seat : seats) {
    EXPECT_LT(seat.take_answer().value().size(), 40 * kHosts);
    seat.post(&seat == &seats.back() ? Report{{}, 99800, {99999}} : Report{});
  }
  room.collect();
  EXPECT_EQ(room.report().awaited, std::vector{99999});
  EXPECT_EQ(store::entries_of(path).size(), kHosts + 1);
}

}  // namespace
}  // namespace shepherd
