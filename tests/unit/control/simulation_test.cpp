// The protocol over simulated jobs. CKPT_TEST_SEEDS=N runs more random programs.
#include <gtest/gtest.h>

#include <bit>
#include <cstdlib>

#include "base/error.hpp"
#include "simulator/world.hpp"

namespace simulator {
namespace {

using namespace std::chrono_literals;
using Kind = Step::Kind;

int seeds() {
  const char* text = std::getenv("CKPT_TEST_SEEDS");
  return text == nullptr ? 300 : static_cast<int>(std::strtol(text, nullptr, 10));
}

template <class Scenario>
void for_random_worlds(Scenario scenario) {
  for (int seed = 0; seed < seeds() && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Random random(seed);
    const int ranks = 2 + pick(random, seed % 10 == 0 ? 30 : 7);
    World world(random_program(random, ranks), {.jitter = Micros(1 << pick(random, 11))}, seed);
    EXPECT_NO_THROW(scenario(world, random, ranks));
  }
}

void expect_durable(const control::Result& result) {
  EXPECT_TRUE(result.outcome.durable) << result.outcome.why;
}

void expect_progress(World& world) {
  const int passes = world.application().fewest_passes();
  world.run_until([&] { return world.application().fewest_passes() > passes; });
}

Program two_ranks(std::vector<Step> first, std::vector<Step> second) {
  return {{{{0, 1}}, {{0, 1}}}, {std::move(first), std::move(second)}};
}

TEST(Simulation, CorrectProgramsAreCutWithoutAPushAndSurviveRestarts) {
  Counts all;
  int checkpoints = 0;
  for_random_worlds([&](World& world, Random& random, int ranks) {
    for (int round = 0; round < 6; ++round, ++checkpoints) {
      world.run_for(Micros(pick(random, 3000)));
      if (round % 3 == 2) {
        world.restart();
      } else {
        expect_durable(world.checkpoint(pick(random, ranks)));
      }
    }
    expect_progress(world);
    EXPECT_EQ(world.counts().pushes, 0);
    all.commits += world.counts().commits;
    all.cuts += world.counts().cuts;
  });
  EXPECT_GT(all.commits, 0);
  EXPECT_GT(all.cuts, checkpoints) << "no freeze had to be repeated";
}

TEST(Simulation, CutsAreLoweredForStragglersAndSurviveRestarts) {
  std::size_t prompt = 0;
  std::size_t left = 0;
  std::size_t replayed = 0;
  std::size_t restarts = 0;
  for_random_worlds([&](World& world, Random& random, int ranks) {
    for (int round = 0; round < 2; ++round, ++restarts) {
      world.straggle(pick(random, ranks), Micros(30'000 + pick(random, 70'000)));
      world.run_for(Micros(pick(random, 2000)));
      const std::uint64_t lowered = world.counts().lowered;
      const base::Seconds began = world.elapsed();
      world.restart();
      prompt += world.counts().lowered > lowered && world.elapsed() - began < 60ms ? 1 : 0;
    }
    expect_durable(world.checkpoint());
    expect_progress(world);
    left += world.application().calls_left();
    replayed += world.application().calls_replayed();
  });
  EXPECT_GT(prompt, restarts / 10);
  EXPECT_GT(left, 0);
  EXPECT_GT(replayed, 0);
}

TEST(Simulation, AStragglerOfMinutesCostsOneLoweredCut) {
  Program program = grid_program(8);
  program.steps[27].front().what = 300'000'000;
  World world(std::move(program), {.jitter = 20us}, 1);
  for (int restart = 1; restart <= 3; ++restart) {
    world.straggle(27, 300s);
    world.run_for(10ms);
    const base::Seconds began = world.elapsed();
    world.restart();
    EXPECT_LT(world.elapsed() - began, 50ms);
    EXPECT_EQ(world.counts().cuts, restart);
  }
  EXPECT_GT(world.application().calls_replayed(), 0);
}

TEST(Simulation, ALostLinkCostsAtMostTheCheckpoint) {
  int given_up = 0;
  for_random_worlds([&](World& world, Random& random, int ranks) {
    for (int round = 0; round < 3; ++round) {
      const control::AttemptNumber attempt = world.request(pick(random, ranks), false);
      world.run_for(Micros(pick(random, 1500)));
      world.cut_link(1 + pick(random, ranks - 1), Micros(pick(random, 2000)), true);
      world.run_until([&] { return world.results().size() >= attempt; });
      given_up += world.results().back().outcome.durable ? 0 : 1;
      world.run_for(8ms);
    }
    expect_durable(world.checkpoint());
    expect_progress(world);
  });
  EXPECT_GT(given_up, 0);
}

TEST(Simulation, RanksRunOnWhenTheRootGoesSilentAndTheRootNamesWhoIsSilent) {
  Program program = reducing_program(4);
  for (auto& steps : program.steps) steps.front().what = 10'000;
  World world(std::move(program), {.timeout = 2s}, 1);
  world.request(0, false);
  world.run_until([&] { return world.application().gate(3).closed(); });
  world.cut_link(3, 9s, false);
  world.run_for(8s);
  EXPECT_EQ(
      world.results().at(0).outcome.why,
      "no cut was reached within CKPT_TIMEOUT (2 s); it waited for rank 3 to answer on its control link");
  EXPECT_FALSE(world.application().gate(3).closed());
  world.run_for(2s);
  expect_durable(world.checkpoint(3));
}

TEST(Simulation, ATimeoutNamesTheStragglerAndItsCommunicator) {
  World world(two_ranks({{Kind::Collective, 1, Shape::All, true}},
                        {{Kind::Compute, 10'000'000}, {Kind::Collective, 1}}),
              {.timeout = 2s}, 1);
  world.run_for(1ms);
  world.request(0, false);
  world.run_for(1s);
  const std::string straggler =
      "rank 1 on comm 1 (it has called 0 of 1 collectives), since rank 0 is in a call in which it cannot be "
      "saved";
  EXPECT_EQ(world.status().waits_for, straggler);
  EXPECT_LE(world.counts().waves, 3 + world.counts().lowered) << "a wait must cost no messages";
  EXPECT_LE(world.counts().lowered, 4) << "the tries must come later and later";
  world.run_for(2s);
  EXPECT_NE(world.results().at(0).outcome.why.find(straggler), std::string::npos);
  expect_progress(world);
}

TEST(Simulation, AProgramThatLeansOnBroadcastsNotSynchronisingIsPushed) {
  for (const bool blocking : {true, false}) {
    std::vector<Step> root;
    for (int i = 0; i < 200; ++i) {
      root.push_back({blocking ? Kind::Collective : Kind::Start, 0, Shape::FromRoot, true});
      if (!blocking) root.push_back({Kind::Wait});
    }
    std::vector<Step> peer = root;
    peer.insert(peer.begin(), {Kind::Receive, 0});
    root.push_back({Kind::Send, 1});
    for (auto* steps : {&root, &peer}) steps->push_back({Kind::Collective, 1});
    World world(two_ranks(root, peer), {.timeout = 10s}, 1);
    world.run_for(10us);
    expect_durable(world.checkpoint());
    EXPECT_GT(world.counts().pushes, 50);
  }
}

TEST(Simulation, APushDoesNotMakeAStopSignalHoldUpTheCut) {
  const Step stop_signal{.kind = Kind::Start, .what = 1, .only_in_pass = 1};
  const Step broadcast{Kind::Collective, 0, Shape::FromRoot, true};
  World world(two_ranks({stop_signal, broadcast, {Kind::Compute, 1000}},
                        {{Kind::Compute, 900'000, {}, false, 0, 0}, broadcast}),
              {}, 1);
  world.run_for(100us);
  expect_durable(world.checkpoint());
  EXPECT_GT(world.counts().pushes, 0);
}

TEST(Negotiator, TheCutTakesBackAPushThatWasNotUsed) {
  seqnum::Gate gate(true);
  seqnum::Counter& counter = *gate.open(seqnum::kWorldId, 2, "world");
  seqnum::Negotiator negotiator(1, 0, gate);
  negotiator.close_gate();
  ASSERT_FALSE(gate.pass_nonblocking(counter, true));
  negotiator.pass_down({seqnum::Order::Push, false, {}, {}}, true);
  EXPECT_TRUE(gate.admitted(counter, 1));
  negotiator.pass_down({seqnum::Order::Cut, false, {}, {}}, true);
  EXPECT_FALSE(gate.admitted(counter, 1));
}

TEST(Simulation, GroupsThatAreAlwaysInSectionsDoNotKeepEachOtherGoing) {
  Program program{{{{0, 1}}, {{2, 3}}, {{4, 5}}}, {}};
  for (int rank = 0; rank < 6; ++rank) {
    program.steps.push_back({{Kind::Hold},
                             {Kind::Compute, 30'000 + rank / 2 * 7001},
                             {Kind::Collective, rank / 2},
                             {Kind::Compute, 30'000},
                             {Kind::Unhold}});
  }
  World world(std::move(program), {.timeout = 5s}, 1);
  world.run_for(100ms);
  expect_durable(world.checkpoint());
}

TEST(Simulation, FreedCommunicatorsAreRetiredWithoutACheckpoint) {
  Program program{{{{0, 1, 2, 3, 4}}, {{1, 2, 4}, true}},
                  std::vector<std::vector<Step>>(5, {{Kind::Collective, 0}})};
  for (const int rank : {1, 2, 4}) {
    program.steps[rank].insert(program.steps[rank].end(),
                               {{Kind::Open, 1}, {Kind::Compute, 5}, {Kind::Free, 1}});
  }
  World world(std::move(program), {.jitter = 20us}, 1);
  world.run_until([&] { return world.application().fewest_passes() > 5000; });
  EXPECT_LT(world.application().unretired_communicators(), 3 * seqnum::Gate::kFreesPerBatch);
}

TEST(Simulation, TenThousandIdleCommunicatorsAreReportedOnce) {
  Program program = reducing_program(4);
  program.communicators.resize(10'001, program.communicators.front());
  World world(std::move(program), {.jitter = 300us}, 1);
  world.run_for(1ms);
  expect_durable(world.checkpoint());
  EXPECT_LT(world.counts().root_bytes, 2 * 10'000 * 32);
}

TEST(Simulation, RoundsGrowWithTheLogarithmOfTheRanks) {
  for (const int side : {4, 16, 48}) {
    for (Program program : {reducing_program(side * side), grid_program(side)}) {
      World world(std::move(program), {.jitter = 20us}, 1);
      world.run_for(300us);
      world.freeze();
      EXPECT_LE(world.counts().rounds, 24 * std::bit_width(static_cast<unsigned>(side * side)));
    }
  }
}

TEST(Triggers, SignalsToAllRanksGiveOneCheckpointAndASecondSignalOneMore) {
  World world(reducing_program(5), {.write_time = 50ms}, 1);
  for (int rank = 4; rank >= 0; --rank) {
    world.signal(rank, false);
    world.run_for(5ms);
  }
  world.run_for(100ms);
  EXPECT_EQ(world.results().size(), 1);
  for (int count = 0; count < 4; ++count) {
    world.signal(3, false);
    world.run_for(5ms);
  }
  world.run_for(200ms);
  EXPECT_EQ(world.results().size(), 3);
}

TEST(Triggers, RequestsFromAllRanksBeforeTheCutGiveOneCheckpoint) {
  World world(reducing_program(5), {}, 1);
  for (int rank = 0; rank < 5; ++rank) {
    EXPECT_EQ(world.request(rank, false), 1);
    world.run_for(10us);
  }
  world.run_for(20ms);
  EXPECT_EQ(world.results().size(), 1);
}

TEST(Triggers, AStopIsNeverLostAndEndsTheCheckpoints) {
  for (auto delay = 0us; delay < 1500us; delay += 25us) {
    World world(reducing_program(3), {}, 1);
    world.signal(0, false);
    world.run_for(delay);
    world.signal(2, true);
    world.run_for(10ms);
    ASSERT_TRUE(world.results().back().stopped) << delay.count();
    const std::size_t count = world.results().size();
    world.signal(1, false);
    world.run_for(10ms);
    EXPECT_EQ(world.results().size(), count);
  }
}

TEST(Triggers, FinalizeWaitsForAllRanksAndForAnOpenCheckpoint) {
  World world(reducing_program(3), {.write_time = 10ms}, 1);
  world.finalize(0);
  world.finalize(1);
  world.run_for(1ms);
  EXPECT_FALSE(world.node(0).may_finalize());
  world.signal(2, false);
  world.finalize(2);
  world.run_until([&] { return world.node(1).may_finalize(); });
  expect_durable(world.results().at(0));
}

TEST(Triggers, TheStopLeavesRoomForTheMeasuredWriteTime) {
  const Program idle{{}, {{{Kind::Compute, 1'000'000}}, {{Kind::Compute, 1'000'000}}}};
  World world(idle, {.timeout = 1h, .schedule = {.interval = 1000s, .time_left = 3600s}, .write_time = 200s},
              1);
  world.run_until([&] { return !world.results().empty() && world.results().back().stopped; });
  EXPECT_EQ(world.results().size(), 4);
  EXPECT_GT(world.elapsed(), 3200s);
  EXPECT_LT(world.elapsed(), 3500s);
}

TEST(Triggers, AFailedStopAtTheEndOfTheAllocationIsTriedAgain) {
  const Program idle{{}, {{{Kind::Compute, 1'000'000}}, {{Kind::Compute, 1'000'000}}}};
  World world(idle, {.timeout = 1h, .schedule = {.interval = {}, .time_left = 1000s}}, 1);
  world.cut_link(1, 910s, true);
  world.run_for(999s);
  ASSERT_EQ(world.results().size(), 2);
  EXPECT_EQ(world.results()[0].outcome.why, "rank 0 lost its control link to rank 1");
  EXPECT_TRUE(world.results()[1].stopped);
}

}  // namespace
}  // namespace simulator
