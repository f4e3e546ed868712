// Files that are made in quick succession: what they cost the journal, and that they are still undone in
// order.
#include "fixture.hpp"

namespace files {
namespace {

class NewFiles : public Rollback {
 protected:
  // Enough to put the log in a hurry.
  static void make_many(unsigned series) {
    for (int file = 0; file < 100; ++file) put(fmt::format("frame{}.{}", series, file), "new");
  }

  // Runs the steps in order, each on its rank, after cut 1.
  using Steps = std::vector<std::pair<int, std::function<void()>>>;
  Tree run_in_a_hurry(const Steps& steps) {
    launch(2, [&](unsigned step) { step < 2 ? make_many(step) : steps[step - 2].second(); });
    Tree at_cut = cut(1);
    for (unsigned rank = 0; rank < 2; ++rank) ranks_[rank]->act(rank);
    for (unsigned step = 0; step < steps.size(); ++step) ranks_[steps[step].first]->act(step + 2);
    return at_cut;
  }
};

TEST_F(NewFiles, TakeNoTicketEach) {
  const Tree at_cut = run_in_a_hurry({});
  EXPECT_EQ(tree().size(), 200U);
  EXPECT_LE(store::entries_of(base::parent_of(only_log()) + "/order").size(), 2U);
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

// The old files are empty, so a new file's record that was undone too late would take them for its own. Each
// rank plays both parts, since the logs' names decide a tie.
TEST_F(NewFiles, AreUndoneBetweenAnotherRanksChanges) {
  Steps steps;
  for (const int rank : {0, 1}) {
    const std::string name = fmt::format("old{}", rank);
    put(work_ + '/' + name, "");
    steps.emplace_back(rank, [=] { ::unlink(name.c_str()); });
    steps.emplace_back(1 - rank, [=] { put(name, "new"); });
    steps.emplace_back(rank, [=] { ::rename(name.c_str(), (name + ".moved").c_str()); });
    steps.emplace_back(1 - rank, [=] { put(name, "newer"); });
    steps.emplace_back(rank, [=] { ::mkdir((name + ".dir").c_str(), S_IRWXU); });
    steps.emplace_back(1 - rank, [=] { put(name + ".dir/inside", "new"); });
  }
  const Tree at_cut = run_in_a_hurry(steps);
  EXPECT_EQ(contents_of(work_ + "/old1.moved"), "new");
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

TEST_F(NewFiles, GoAlthoughTheirMakerDiedBeforeItWrote) {
  const Tree at_cut =
      run_in_a_hurry({{0, [] { put("empty", ""); }}, {1, [] { put("empty", "other's", "a"); }}});
  EXPECT_EQ(contents_of(work_ + "/empty"), "other's");
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

TEST_F(NewFiles, AreFoundBehindADanglingLink) {
  ASSERT_EQ(::symlink("target", (work_ + "/link").c_str()), 0);
  const Tree at_cut = run_in_a_hurry({{0, [] { put("link", "new"); }}});
  EXPECT_EQ(contents_of(work_ + "/target"), "new");
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

}  // namespace
}  // namespace files
