// Real planes on loopback, with a thread for each rank in place of the runtime.
#include "control/plane.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <fstream>
#include <future>
#include <numeric>
#include <thread>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "control/allocation.hpp"
#include "control/channel.hpp"
#include "control/client.hpp"
#include "control/fence.hpp"
#include "control/schedule.hpp"
#include "control/tree.hpp"

namespace control {
namespace {

using namespace std::chrono_literals;

template <class Probe>
auto eventually(Probe probe) {
  for (const base::Deadline deadline = base::deadline_in(60s);; std::this_thread::sleep_for(200us)) {
    if (auto value = probe()) return value;
    if (base::Clock::now() > deadline) base::fail("waited in vain");
  }
}

class Rank final : public Host {
 public:
  CheckpointId begin() override {
    if (refuse_begin) base::fail("the disk is full");
    EXPECT_GE(ended, begun) << "the attempt before has not finished";
    return ++begun;
  }
  void cut_reached(const Attempt& attempt) override {
    task = std::async(std::launch::async, [this, attempt, before = std::move(task)]() mutable {
      before = {};
      checkpoint(attempt);
    });
  }
  void commit(CheckpointId /*id*/, const Totals& totals) override { committed_bytes = totals.stored_bytes; }
  void finished(const Attempt& /*attempt*/, const Outcome& /*outcome*/) override { ++ended; }

  void checkpoint(const Attempt& attempt) {
    for (const Step step : {Step::Frozen, Step::Drain, Step::Forked}) {
      const bool fails = step == Step::Drain && refuse_drain;
      const Verdict verdict =
          plane->agree(attempt, step, {.sums = {1}, .failure = fails ? "it has a socket" : ""});
      if (verdict.kind != Verdict::Kind::Go) return;
      ranks_counted = verdict.sums[0];
    }
    plane->watch(attempt, readable.get(), [] { return Written{true, {.stored_bytes = 10}, {}}; });
  }

  seqnum::Gate gate{true};
  base::ScopedFd readable{::open("/dev/null", O_RDONLY | O_CLOEXEC)};
  std::unique_ptr<Plane> plane;
  std::future<void> task;
  std::atomic<bool> refuse_begin = false;
  std::atomic<bool> refuse_drain = false;
  std::atomic<std::uint64_t> begun = 0;
  std::atomic<std::uint64_t> ended = 0;
  std::atomic<std::uint64_t> ranks_counted = 0;
  std::atomic<std::uint64_t> committed_bytes = 0;
};

class PlaneTest : public testing::Test {
 protected:
  void start(int count) {
    std::vector<Listener> listeners;
    for (int rank = 0; rank < count; ++rank) addresses_.push_back(listeners.emplace_back(true).address());
    ranks_.resize(count);
    std::vector<std::jthread> starting;
    for (int rank = 0; rank < count; ++rank) {
      starting.emplace_back([&, rank] {
        Config config;
        config.rank = rank;
        config.ranks = count;
        config.token = token_;
        config.parent = addresses_[parent_of(rank)];
        ranks_[rank].plane =
            std::make_unique<Plane>(config, std::move(listeners[rank]), ranks_[rank].gate, ranks_[rank]);
      });
    }
  }

  void TearDown() override {
    eventually([&] {
      return std::ranges::count_if(ranks_, [](Rank& rank) { return !rank.plane->ready_to_finalize(); }) == 0;
    });
  }

  Outcome await(int rank, Plane::Ticket ticket) {
    return eventually([&] { return ranks_[rank].plane->outcome(ticket); }).value_or(Outcome{});
  }
  Outcome checkpoint(int rank) { return await(rank, ranks_[rank].plane->request(false)); }
  std::string contact() { return ranks_[0].plane->contact(); }
  Channel dial(int rank) { return Channel::dial(addresses_[rank].ips[0], addresses_[rank].port, 60s); }

  // Breaks the connections that a rank has accepted.
  void break_links_to(int rank) {
    for (int fd = 0; fd < 256; ++fd) {
      sockaddr_in own{};
      sockaddr_in peer{};
      socklen_t size = sizeof own;
      if (::getsockname(fd, reinterpret_cast<sockaddr*>(&own), &size) == 0 &&
          ntohs(own.sin_port) == addresses_[rank].port &&
          ::getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0) {
        ::shutdown(fd, SHUT_RDWR);
      }
    }
  }

  const Token token_ = random_token();
  std::vector<Address> addresses_;
  std::deque<Rank> ranks_;
};

TEST_F(PlaneTest, AnyRankOrTheCommandGetsACheckpoint) {
  start(5);
  EXPECT_TRUE(checkpoint(3).durable);
  EXPECT_EQ(ranks_[3].ranks_counted, 5);
  EXPECT_EQ(ranks_[0].committed_bytes, 50);
  const Result result = ask_checkpoint(contact(), false, {});
  EXPECT_TRUE(result.outcome.durable);
  EXPECT_EQ(result.id, 2);
  EXPECT_EQ(ask_status(contact()).ranks, 5);
}

TEST_F(PlaneTest, AQueuedAttemptBeginsAfterTheLastHasFinished) {
  start(1);
  ranks_[0].gate.hold("in a section");
  ranks_[0].plane->request(false);
  eventually([&] { return ranks_[0].gate.closed(); });
  note_signal();
  ranks_[0].gate.unhold();
  EXPECT_TRUE(eventually([&] { return ranks_[0].ended == 2; }));
}

TEST_F(PlaneTest, ASignalFromBeforeTheStartIsRemembered) {
  note_signal();
  ranks_.resize(1);
  ranks_[0].refuse_begin = true;
  start(1);
  eventually([&] { return ranks_[0].ended == 1; });
  note_signal();
  EXPECT_TRUE(eventually([&] { return ranks_[0].ended == 2; }));
}

TEST_F(PlaneTest, AFailureReachesEveryRankWithItsCause) {
  start(4);
  ranks_[3].refuse_drain = true;
  EXPECT_EQ(checkpoint(1).why, "rank 3: it has a socket");
  EXPECT_FALSE(ranks_[1].gate.closed());
  ranks_[3].refuse_drain = false;
  ranks_[0].refuse_begin = true;
  EXPECT_EQ(checkpoint(1).why, "rank 0: the disk is full");
  ranks_[0].refuse_begin = false;
  EXPECT_TRUE(checkpoint(1).durable);
}

TEST_F(PlaneTest, ABrokenLinkGivesTheCheckpointUpAndIsMended) {
  start(4);
  ranks_[3].gate.hold("in a section");
  const Plane::Ticket ticket = ranks_[3].plane->request(false);
  eventually([&] { return ask_status(contact()).waits_for == "rank 3 in a section"; });
  break_links_to(2);
  EXPECT_EQ(await(3, ticket).why, "rank 3 lost its control link to rank 2");
  eventually([&] { return ranks_[0].ended == 1; });
  ranks_[3].gate.unhold();
  EXPECT_TRUE(checkpoint(3).durable);
}

TEST_F(PlaneTest, StrangersGetNothingAndChangeNothing) {
  start(2);
  std::vector<Channel> stalling;
  for (int count = 0; count < 100; ++count) stalling.push_back(dial(count % 2));
  for (const int from : {Hello::kCommand, 1}) {
    Channel stranger = dial(0);
    stranger.send(Handshake(random_token()).sign(Handshake::Step::Knock, {.from = from}));
    stranger.send(0, encode(Question(AskCheckpoint{true})));
    eventually([&] {
      stranger.flush();
      EXPECT_FALSE(stranger.receive_hello());
      return stranger.error() != 0;
    });
  }
  EXPECT_EQ(ask_checkpoint(contact(), false, {}).id, 1);
  EXPECT_EQ(ranks_[0].committed_bytes, 20);
}

TEST_F(PlaneTest, AnotherVersionLearnsOursAndAnOversizedQuestionIsDropped) {
  start(1);
  for (const std::uint64_t version : {kProtocolVersion + 1, kProtocolVersion}) {
    Channel command = dial(0);
    Handshake handshake(token_);
    command.send(handshake.sign(Handshake::Step::Knock, {.version = version}));
    const auto hello = eventually([&] {
      command.flush();
      return command.receive_hello();
    });
    EXPECT_TRUE(handshake.check(Handshake::Step::Welcome, hello.value_or(Hello{})));
    EXPECT_EQ(hello.value_or(Hello{.version = 0}).version, kProtocolVersion);
    command.send(handshake.sign(Handshake::Step::Entry, {.version = version}));
    command.send(0, encode(Question(AskCheckpoint{})) + std::string(1000, 'x'));
    eventually([&] { return !command.receive_frame(kLongestMessage) && command.error() != 0; });
  }
  EXPECT_EQ(ranks_[0].begun, 0);
}

TEST_F(PlaneTest, AHandshakeThatIsReplayedIsNotAdmitted) {
  start(1);
  Handshake handshake(token_);
  const Hello knock = handshake.sign(Handshake::Step::Knock, {});
  std::optional<Hello> entry;
  for (const bool is_replay : {false, true}) {
    Channel command = dial(0);
    command.send(knock);
    const auto welcome = eventually([&] { return command.flush(), command.receive_hello(); });
    if (!is_replay && handshake.check(Handshake::Step::Welcome, welcome.value_or(Hello{})))
      entry = handshake.sign(Handshake::Step::Entry, {});
    command.send(entry.value_or(Hello{}));
    command.send(0, encode(Question(AskStatus{})));
    bool answered = false;
    eventually([&] {
      return (answered = command.receive_frame(kLongestMessage).has_value()) || command.error() != 0;
    });
    EXPECT_EQ(answered, !is_replay);
  }
}

TEST(Client, AProgramThatHasTakenTheJobsPortLearnsNothingOfTheToken) {
  Listener listener(true);
  const Token token = random_token();
  const std::string contact = format_contact(listener.address(), token);
  auto asking = std::async(std::launch::async, [&] { return ask_status(contact); });
  const base::ScopedFd port = listener.take_socket();
  Channel impostor(
      eventually([&] { return base::ScopedFd(::accept4(port.get(), nullptr, nullptr, SOCK_NONBLOCK)); }),
      60s);
  const Hello knock = eventually([&] { return impostor.receive_hello(); }).value_or(Hello{});
  const auto is_of_token = [&](const auto& part) {
    return std::search(token.bytes.begin(), token.bytes.end(), part.begin(), part.end()) != token.bytes.end();
  };
  EXPECT_FALSE(is_of_token(knock.nonce));
  EXPECT_FALSE(is_of_token(knock.proof));
  impostor.send(knock);
  EXPECT_THROW(asking.get(), base::Error);
  EXPECT_FALSE(impostor.receive_hello());
}

// The example in section 2.2.1 of draft-irtf-cfrg-xchacha.
TEST(Proof, KeysAreDerivedByHChaCha20) {
  Token key;
  std::iota(key.bytes.begin(), key.bytes.end(), 0);
  const Token derived = derive_key(key, {0, 0, 0, 9, 0, 0, 0, 0x4a, 0, 0, 0, 0, 0x31, 0x41, 0x59, 0x27});
  std::string text;
  for (const std::uint8_t byte : derived.bytes) text += fmt::format("{:02x}", byte);
  EXPECT_EQ(text, "82413b4227b27bfed30e42508a877d73a0f9e4d58a74a853c12ec41326d3ecdc");
}

// One thread runs the hot path while another closes the gate over and over.
TEST(Fence, NoCollectiveSlipsPastAClosingGate) {
  struct Fencer final : seqnum::Gate::Observer {
    void fence_all_threads() override { control::fence_all_threads(); }
    void gate_has_news() override {}
  } fencer;
  prepare_fence();
  seqnum::Gate gate(true);
  gate.attach(&fencer);
  seqnum::Counter& counter = *gate.open(seqnum::kWorldId, 2, "world");
  std::atomic<seqnum::Seq> entered = 0;
  const std::jthread application([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      for (bool may = gate.pass(counter); !may;) may = gate.admitted(counter, counter.issued());
      entered.store(counter.issued(), std::memory_order_relaxed);
    }
  });
  eventually([&] { return entered > 0; });
  for (int round = 0; round < 20'000 && !HasFailure(); ++round) {
    gate.close();
    const seqnum::Seq target = gate.take_news().summaries.at(0).max_target;
    EXPECT_LE(entered, target);
    gate.reopen();
  }
}

TEST(Message, RejectsWhatIsCutShortTooLongOrOutOfRange) {
  const std::string bytes = encode(Up(Failure{300, "why"}));
  EXPECT_EQ(std::get<Failure>(decode<Up>(bytes)).attempt, 300);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THROW(decode<Up>(bytes.substr(0, size)), base::Error);
  EXPECT_THROW(decode<Up>(bytes + 'x'), base::Error);
  EXPECT_THROW(decode<Up>("\x7f"), base::Error);
  EXPECT_THROW(decode<Question>("\x01\x02"), base::Error);
  EXPECT_EQ(std::get<Failure>(decode<Up>(encode(Up(Failure{1, std::string(9999, 'x')})))).why.size(),
            kLongestText);
}

TEST(Contact, ADamagedOneOrAnotherHostsLoopbackIsRefused) {
  const std::string text = format_contact(Listener(true).address(), random_token());
  EXPECT_FALSE(out_of_reach(parse_contact(text + '\n')));
  EXPECT_TRUE(out_of_reach(parse_contact(text + "-other")));
  EXPECT_THROW(parse_contact(text.substr(0, 100)), base::Error);
}

TEST(Allocation, TheStopFollowsALimitThatChangesButNotBeyondTheWalltime) {
  const base::Deadline start = base::Clock::now();
  Schedule schedule({.interval = {}, .time_left = 1h, .walltime_left = 3h}, start);
  EXPECT_EQ(schedule.next_stop(), start + 58min);
  schedule.allocation_ends_in(110min, start + 10min);
  EXPECT_EQ(schedule.next_stop(), start + 118min);
  schedule.allocation_ends_in(100h, start + 20min);
  EXPECT_EQ(schedule.next_stop(), start + 178min);
  schedule.allocation_ends_in(5min, start + 25min);
  EXPECT_EQ(schedule.next_stop(), start + 28min);
}

TEST(Allocation, TakesTheShorterOfTheWalltimeAndWhatSqueueSays) {
  std::string dir = testing::TempDir() + "squeue-XXXXXX";
  ASSERT_NE(::mkdtemp(dir.data()), nullptr);
  const std::string squeue = dir + "/squeue";
  const std::string path = std::getenv("PATH");
  const base::ScopeExit restore([&] {
    ::setenv("PATH", path.c_str(), 1);
    ::unsetenv("SLURM_JOB_ID");
    ::unlink(squeue.c_str());
    ::rmdir(dir.c_str());
  });
  std::ofstream(squeue) << "#!/bin/sh\ntest $SLURM_TIME_FORMAT = %s && printf '420 5\\n42 "
                        << std::time(nullptr) + 36'000 << "\\n7 NONE\\n8 INVALID\\n'\n";
  ::chmod(squeue.c_str(), S_IRWXU);
  ::setenv("PATH", dir.c_str(), 1);
  ::unsetenv("SLURM_JOB_END_TIME");
  ::setenv("SLURM_JOB_ID", "42", 1);
  EXPECT_NEAR(time_left({}, 0s).value_or(0s).count(), 36'000, 600);
  EXPECT_NEAR(time_left(100h, 0s).value_or(0s).count(), 36'000, 600);
  EXPECT_LE(time_left(1h, 10min).value_or(1h), 50min);
  for (const char* job : {"7", "8", "9"}) {
    ::setenv("SLURM_JOB_ID", job, 1);
    EXPECT_FALSE(time_left({}, 0s));
  }
}

}  // namespace
}  // namespace control
