#include "shepherd/meeting.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <future>

#include "base/error.hpp"
#include "store/disk.hpp"

namespace shepherd {
namespace {

constexpr base::Seconds kLong{60};
constexpr base::Seconds kShort{0.01};

class MeetingTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(place_.data()), nullptr); }
  void TearDown() override { store::remove_tree(place_); }

  // Rank 0 starts last, so that the others see whatever is left in the place first.
  std::vector<std::string> verdicts_on(const std::vector<Note>& notes, bool leave = true) {
    const int ranks = static_cast<int>(notes.size());
    std::vector<std::future<std::string>> running;
    for (int rank = ranks - 1; rank >= 0; --rank) {
      running.push_back(std::async(std::launch::async, [&, rank] {
        Meeting meeting(place_, rank, ranks, kLong);
        const Note verdict = meeting.agree(notes[rank], kLong);
        if (leave) meeting.leave();
        return verdict.text;
      }));
    }
    std::vector<std::string> verdicts;
    verdicts.reserve(running.size());
    for (std::future<std::string>& each : running) verdicts.push_back(each.get());
    return verdicts;
  }

  std::string place_ = testing::TempDir() + "meeting XXXXXX";
};

TEST_F(MeetingTest, AllHearTheGravestNoteOfTheLowestRank) {
  const std::vector<Note> notes{
      {Note::Kind::Fine, "a"}, {}, {Note::Kind::Damaged, "b"}, {Note::Kind::Damaged, "c"}};
  EXPECT_EQ(verdicts_on(notes), std::vector<std::string>(4, "b"));
  EXPECT_FALSE(store::exists(place_));
}

TEST_F(MeetingTest, AnswersOfADeadLaunchAreNotBelieved) {
  verdicts_on({{Note::Kind::Fine, "old"}, {}, {}}, false);
  EXPECT_EQ(verdicts_on({{Note::Kind::Fine, "new"}, {}, {}}), std::vector<std::string>(3, "new"));
}

TEST_F(MeetingTest, ARankThatNeverComesIsNamed) {
  try {
    const Meeting meeting(place_, 0, 2, kShort);
    FAIL();
  } catch (const base::Error& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("rank 1 did not join"));
  }
}

TEST_F(MeetingTest, ARankThatFallsSilentHasRefused) {
  auto silent = std::async(std::launch::async, [this] { const Meeting meeting(place_, 1, 2, kLong); });
  Meeting meeting(place_, 0, 2, kLong);
  silent.get();
  EXPECT_EQ(meeting.agree({}, kShort).kind, Note::Kind::Refused);
}

}  // namespace
}  // namespace shepherd
