// A rollback takes out what the job wrote, and nothing that others did.
#include <sys/stat.h>

#include "fixture.hpp"
#include "job/journal_place.hpp"
#include "journal/activity.hpp"
#include "journal/disks.hpp"
#include "platform/procfs.hpp"

namespace files {
namespace {

class OtherWriters : public Rollback {
 protected:
  static void append_line(unsigned number) { put("table", std::to_string(number) + '\n', "a"); }

  // As Fortran does.
  static void seek_and_append(unsigned number) {
    const base::ScopedFd file(::open("table", O_RDWR | O_CREAT, 0644));
    const std::string line = std::to_string(number) + '\n';
    const off_t end = ::lseek(file.get(), 0, SEEK_END);
    base::write_all(file.get(), line.data(), line.size());
    EXPECT_EQ(::ftruncate(file.get(), end + static_cast<off_t>(line.size())), 0);
  }

  void other_appends(const std::string& text) const { put(work_ + "/table", text, "a"); }
  std::string table() const { return contents_of(work_ + "/table"); }

  // Takes the last `count` records off the only log, and may make it one from before a reboot.
  void lose_records(std::size_t count, bool with_host) const {
    constexpr std::size_t kHeader = 40;
    const std::string log = only_log();
    std::string bytes = contents_of(log);
    std::vector<std::size_t> starts;
    for (std::size_t at = 0; at < bytes.size();) {
      starts.push_back(at);
      at += kHeader + journal::from_bytes<std::uint32_t>(bytes.substr(at + 16, 4)) +
            journal::from_bytes<std::uint32_t>(bytes.substr(at + 20, 4));
    }
    if (count > 0) bytes.resize(starts[starts.size() - count]);
    std::string boot;
    journal::encode({.fact = journal::Fact::Boot}, std::string(platform::boot_id().size(), '0'), boot);
    if (with_host) bytes.replace(0, boot.size(), boot);
    put(log, bytes);
    ::unlink((log + std::string(journal::kEndSuffix)).c_str());
  }

  // Until a change can be told from the job's last.
  void let_time_pass() const {
    const std::int64_t until = journal::wall_time() + 4 * journal::kActivityStep;
    while (journal::wall_time() < until) ::usleep(10'000);
  }
};

TEST_F(OtherWriters, KeepTheirLinesBeforeBetweenAndAfter) {
  for (const Action& append : {Action(append_line), Action(seek_and_append)}) {
    put(work_ + "/table", "1\n");
    launch(2, append);
    cut(1);
    other_appends("11\n");
    ranks_[0]->act(1);
    other_appends("21\n");
    ranks_[1]->act(2);
    ranks_[0]->act(3);
    other_appends("3\n");
    restart(1);
    EXPECT_EQ(table(), "1\n11\n21\n3\n");
  }
}

TEST_F(OtherWriters, GoOnAppendingToAFileThatTheJobMade) {
  launch(1, append_line);
  cut(1);
  ranks_[0]->act(1);
  const base::ScopedFd other(::open((work_ + "/table").c_str(), O_WRONLY | O_APPEND));
  restart(1);
  base::write_all(other.get(), "b\n", 2);
  EXPECT_EQ(table(), "b\n");
}

TEST_F(OtherWriters, BothJobsAreRolledBack) {
  for (const bool same_lines : {false, true}) {
    put(work_ + "/table", "");
    base::Settings second = settings_;
    second.dir += "-b";
    job::JournalPlace(second.dir).make_period(1);
    auto other = std::make_unique<Rank>(second, work_, 0, append_line);
    launch(1, append_line);
    other->cut(1);
    other->act(same_lines ? 1 : 20);
    ranks_[0]->act(1);
    other->act(same_lines ? 1 : 21);
    cut(1);
    for (const unsigned line : {2, 3}) {
      ranks_[0]->act(same_lines ? 1 : line);
      other->act(same_lines ? 1 : 20 + line);
    }
    other.reset();
    journal::plan_roll_back(second.dir, 1, 0, second)();
    EXPECT_EQ(table(), same_lines ? "1\n1\n1\n" : "1\n2\n3\n");
    restart(1);
    EXPECT_EQ(table(), "1\n");
  }
}

TEST_F(OtherWriters, AWriteThatWasRecordedAndNeverMadeTakesNothing) {
  put(work_ + "/table", "1\n");
  run_past_a_cut([] { append_line(1); });
  lose_records(1, false);
  put(work_ + "/table", "1\n11\n");
  restart(1);
  EXPECT_EQ(table(), "1\n11\n");
}

TEST_F(OtherWriters, KeepTheirFilesInTheJobsDirectoryWhichItCanMakeAgain) {
  const auto make = [] {
    const bool is_new = ::mkdir("out", 0755) == 0;
    if (is_new && ::mkdir("out", 0755) != 0) put("out/frame", "1");
  };
  run_past_a_cut(make);
  put(work_ + "/out/notes", "mine");
  restart(1);
  EXPECT_EQ(store::entries_of(work_ + "/out"), std::vector<std::string>{"notes"});
  run_past_a_cut(make);
  EXPECT_EQ(contents_of(work_ + "/out/frame"), "1");
}

TEST_F(OtherWriters, AnEditAfterTheCrashIsRefusedAndThenKept) {
  for (const char* mode : {"r+", "a"}) {
    put(work_ + "/table", "old\n");
    run_past_a_cut([&] { put("table", "job\n", mode); });
    let_time_pass();
    put(work_ + "/table", "edited by hand\n");
    EXPECT_NE(refusal(1).find("something else"), std::string::npos);
    restart_regardless(1);
    EXPECT_EQ(table(), "edited by hand\n");
  }
}

TEST_F(OtherWriters, AChangeInPlaceBetweenTheJobsIsRefusedAndThenKept) {
  const Action reopens = [](unsigned) { put("table", "job", "r+"); };
  const Action keeps_it_open = [](unsigned) {
    static const int fd = ::open("table", O_RDWR);
    ::lockf(fd, F_LOCK, 0);
    EXPECT_EQ(::pwrite(fd, "job", 3, 0), 3);
    ::lockf(fd, F_ULOCK, 0);
  };
  const auto write_as_other = [&](bool with_company) {
    const std::string path = work_ + "/table";
    const std::int64_t before = base::modified_at(*base::status_of(path));
    while (with_company && base::modified_at(*base::status_of(path)) == before) put(path, "job other", "r+");
  };
  for (const Action& change : {reopens, keeps_it_open}) {
    for (const int others_turn : {0, 1, 2, 3}) {
      put(work_ + "/table", "old      \n");
      launch(2, change);
      cut(1);
      for (const int turn : {1, 2, 3}) {
        ranks_[turn % 2]->act();
        write_as_other(turn == others_turn);
      }
      const std::string why = refusal(1);
      EXPECT_EQ(why.find("so did something else") != std::string::npos, others_turn != 0) << why;
      if (others_turn != 0) restart_regardless(1);
      EXPECT_EQ(table(), others_turn != 0 ? "job other\n" : "old      \n");
    }
  }
}

TEST_F(Rollback, PutsPermissionsBack) {
  put(work_ + "/table", "1\n");
  store::make_private_dir(work_ + "/out");
  const Tree at_cut = run_past_a_cut([] {
    put("out/new", "x");
    ::chmod("out", 0500);
    ::fchmod(base::ScopedFd(::open("table", O_RDONLY)).get(), 0400);
    ::rename("table", "other");
    ::chmod("other", 0444);
  });
  EXPECT_NE(tree(), at_cut);
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

TEST_F(OtherWriters, AfterACrashOfTheHostUnrecordedBytesAndFilesAreStillTheJobs) {
  const auto work = [] {
    for (unsigned step = 0; step < 20; ++step) {
      append_line(step);
      put(fmt::format("frame{}", step), "x", "a");
    }
  };
  put(work_ + "/table", "old\n");
  run_past_a_cut(work);
  const Tree whole = tree();
  lose_records(30, true);
  put(work_ + "/notes", "mine");
  restart(1);
  EXPECT_EQ(table(), "old\n");
  EXPECT_EQ(contents_of(work_ + "/frame19"), "x");
  run_past_a_cut(work);
  EXPECT_EQ(contents_of(work_ + "/notes"), "mine");
  ::unlink((work_ + "/notes").c_str());
  EXPECT_EQ(tree(), whole);
}

TEST_F(OtherWriters, AnotherHostsDiskIsLeftAlone) {
  keep_checkpoints_on_another_file_system();
  put(work_ + "/table", "1\n");
  run_past_a_cut([] { append_line(2); });
  const std::string description = fmt::format("{}/{}/disk", job::JournalPlace(settings_.dir).period_dir(1),
                                              journal::domain_of(work_, settings_.dir).name);
  const std::string ours = contents_of(description);
  std::string theirs = ours;
  put(description, theirs.insert(theirs.find("device ") + 7, "1"));
  restart(1);
  EXPECT_EQ(table(), "1\n2\n");
  theirs = ours;
  put(description, theirs.insert(theirs.find("boot ") + 5, "before a reboot "));
  restart(1);
  EXPECT_EQ(table(), "1\n");
}

}  // namespace
}  // namespace files
