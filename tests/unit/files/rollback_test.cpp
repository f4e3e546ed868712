// Forked ranks change files through the real interposers, and a rollback must give back the tree of the cut.
#include "process/files/rollback.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cstdio>
#include <fstream>
#include <functional>
#include <map>
#include <random>

#include "base/error.hpp"
#include "base/hold_point.hpp"
#include "process/files/files.hpp"
#include "process/files/paths.hpp"
#include "process/files/undo_log.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"
#include "store/layout.hpp"

namespace {
int file_systems_synced = 0;
}

extern "C" int syncfs(int) noexcept {
  ++file_systems_synced;
  return 0;
}

namespace process::files {
namespace {

using Tree = std::map<std::string, std::string>;
using Action = std::function<void(unsigned)>;

std::string contents_of(const std::string& path) {
  return store::read_whole(path, SIZE_MAX).value_or("missing");
}

void put(const std::string& path, const std::string& text, const char* mode = "w") {
  if (FILE* file = std::fopen(path.c_str(), mode)) {
    std::fwrite(text.data(), 1, text.size(), file);
    std::fclose(file);
  }
}

void list_tree(const std::string& directory, Tree& tree) {
  for (const std::string& name : store::entries_of(directory)) {
    const std::string path = fmt::format("{}/{}", directory, name);
    const Status status = status_of(path).value();
    std::string& entry = tree[path] = fmt::format("mode {:o} {}", status.st_mode, link_target(path));
    if (S_ISREG(status.st_mode))
      entry += fmt::format("{} {:x}", status.st_size, store::checksum(contents_of(path)));
    if (S_ISDIR(status.st_mode)) list_tree(path, tree);
  }
}

// A process that takes cuts and runs an action when told to.
class Rank {
 public:
  Rank(const base::Settings& settings, const std::string& work, int number, const Action& action) {
    std::array<int, 2> ends{};
    ::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
    pid_ = ::fork();
    if (pid_ == 0) {
      ::syscall(SYS_dup3, ends[1], kChannel, 0);  // unlabelled, as if inherited
      if (::chdir(work.c_str()) == 0) serve(settings, number, action);
      ::_exit(1);
    }
    ::close(ends[1]);
    channel_.reset(ends[0]);
  }
  ~Rank() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  void cut(unsigned id) { order({true, id}); }
  void act(unsigned argument = 0) { order({false, argument}); }

 private:
  static constexpr int kChannel = 200;
  struct Order {
    bool is_cut;
    unsigned argument;
  };

  static void serve(const base::Settings& settings, int number, const Action& action) {
    ::close_range(3, kChannel - 1, 0);
    start(settings);
    for (Order order{}; ::read(kChannel, &order, sizeof order) > 0;) {
      if (order.is_cut) {
        begin_epoch(capture(order.argument, number));
      } else {
        action(order.argument);
      }
      base::write_all(kChannel, &order, sizeof order);
    }
  }

  void order(Order order) {
    ASSERT_TRUE(base::write_all(channel_.get(), &order, sizeof order));
    ASSERT_GT(::read(channel_.get(), &order, sizeof order), 0) << "the rank has died";
  }

  pid_t pid_;
  base::ScopedFd channel_;
};

// One random call. The names are few, so that calls run into each other's results.
void change_something(unsigned seed) {
  static std::vector<int> held(3, -1);
  std::minstd_rand random(seed);
  const auto below = [&](unsigned limit) { return (random() >> 8) % limit; };
  const auto folder = [&] { return std::array{"d", "e", "d/e"}[below(3)]; };
  const auto name = [&] { return fmt::format("{}/{}", below(2) == 0 ? "." : folder(), "abc"[below(3)]); };
  const auto size = [&] { return below(4) == 0 ? below(700'000) : below(300); };
  const std::string text(size(), static_cast<char>('a' + below(26)));
  const std::string path = name();
  int& fd = held[below(3)];
  [[maybe_unused]] long result = 0;
  switch (below(16)) {
    case 0:
      return put(path, text);
    case 1:
      return put(path, text, "a");
    case 2:
      return put(path, text, "r+");
    case 3:
      std::ofstream(path) << text;
      return;
    case 4:
      ::close(std::exchange(fd, -1));
      fd = ::open(path.c_str(), std::array{O_RDWR, O_WRONLY, O_WRONLY | O_APPEND}[below(3)] | O_CREAT, 0640);
      return;
    case 5:
      result = ::pwrite(fd, text.data(), text.size(), static_cast<off_t>(size()));
      return;
    case 6:
      result = ::write(fd, text.data(), text.size());
      return;
    case 7:
      result = below(2) == 0 ? ::ftruncate(fd, static_cast<off_t>(size())) : ::truncate(path.c_str(), 7);
      return;
    case 8:
    case 9:
      std::rename(path.c_str(), name().c_str());
      return;
    case 10:
      std::remove(path.c_str());
      return;
    case 11:
      ::mkdir(folder(), 0750);
      return;
    case 12:
      ::rmdir(folder());
      return;
    case 13:
      std::rename(folder(), folder());
      return;
    case 14:
      result = below(2) == 0 ? ::symlink("c", path.c_str()) : ::mkdir(path.c_str(), 0700);
      return;
    default:
      put("temporary", text);
      std::rename("temporary", path.c_str());
  }
}

class Rollback : public testing::Test {
 protected:
  void SetUp() override {
    // In memory, where the journal's syncs cost nothing.
    root_ = "/dev/shm/ckpt-files-XXXXXX";
    ASSERT_NE(::mkdtemp(root_.data()), nullptr);
    work_ = root_ + "/work";
    settings_.dir = root_ + "/checkpoints";
    store::make_private_dir(work_);
  }
  void TearDown() override {
    ranks_.clear();
    store::remove_tree(root_);
    store::remove_tree(settings_.dir);
  }

  void keep_checkpoints_on_another_file_system() { settings_.dir = testing::TempDir() + name_of(root_); }

  void launch(int count, const Action& action) {
    ranks_.clear();
    for (int rank = 0; rank < count; ++rank)
      ranks_.push_back(std::make_unique<Rank>(settings_, work_, rank, action));
  }

  Tree tree() const {
    Tree result;
    list_tree(work_, result);
    return result;
  }

  Tree cut(unsigned id) {
    store::make_private_dir(store::journal_dir(settings_.dir, id));
    for (const auto& rank : ranks_) rank->cut(id);
    return tree();
  }

  // One rank takes cut 1, runs `action` and dies.
  Tree run_past_a_cut(const std::function<void()>& action) {
    launch(1, [&](unsigned) { action(); });
    Tree at_cut = cut(1);
    ranks_[0]->act();
    return at_cut;
  }

  void restart(unsigned id) {
    ranks_.clear();
    for (int rank = 2; rank >= 0; --rank) plan_roll_back(settings_.dir, id, rank, settings_)();
  }

  std::string restart_and_listen(unsigned id) {
    testing::internal::CaptureStderr();
    restart(id);
    return testing::internal::GetCapturedStderr();
  }

  std::string refusal(unsigned id) {
    try {
      restart(id);
    } catch (const base::Error& error) {
      return error.what();
    }
    return "not refused";
  }

  // Returns false if the rollback has fewer steps.
  bool crash_rollback_after(unsigned id, int steps) {
    ranks_.clear();
    sockaddr_un address{AF_UNIX, {}};
    (root_ + "/hold").copy(address.sun_path, sizeof address.sun_path - 1);
    ::unlink(address.sun_path);
    const base::ScopedFd listener(::socket(AF_UNIX, SOCK_STREAM, 0));
    EXPECT_EQ(::bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ::listen(listener.get(), 1);
    const pid_t shepherd = ::fork();
    if (shepherd == 0) {
      ::setenv("CKPT_TEST_HOLD_AT", "*", 1);
      ::setenv("CKPT_TEST_HOLD_SOCKET", address.sun_path, 1);
      base::configure_hold_points(0);
      const std::string why = refusal(id);
      base::hold_point(why == "not refused" ? "end" : "failed");
      ::_exit(0);
    }
    char first = 'r';
    base::ScopedFd held;
    while (steps-- > 0 && first == 'r') {
      held.reset();
      held.reset(::accept(listener.get(), nullptr, nullptr));
      base::read_full(held.get(), &first, 1);
    }
    ::kill(shepherd, SIGKILL);
    ::waitpid(shepherd, nullptr, 0);
    EXPECT_NE(first, 'f');
    return first == 'r';
  }

  void run_random_job(unsigned seed, bool crash) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    store::remove_tree(settings_.dir);
    launch(static_cast<int>(1 + seed % 3), change_something);
    std::vector<Tree> trees;
    for (unsigned id = 0; id <= 3; ++id) {
      trees.push_back(id == 0 ? Tree() : cut(id));
      for (int step = 0; step < 30; ++step) ranks_[random() % ranks_.size()]->act(random());
    }
    for (unsigned id = 3 - seed % 2; id >= 1; --id) {
      for (int steps = 1; crash && crash_rollback_after(id, steps);) steps += static_cast<int>(random() % 4);
      const std::string said = restart_and_listen(id);
      ASSERT_EQ(tree(), trees[id]) << "checkpoint " << id;
      ASSERT_EQ(said.find("warning"), std::string::npos) << said;
    }
  }

  std::string set_aside_text() const {
    Tree aside;
    list_tree(store::set_aside_dir(settings_.dir), aside);
    std::string text;
    for (const auto& [path, entry] : aside) {
      if (S_ISREG(status_of(path)->st_mode)) text += fmt::format("{}={};", name_of(path), contents_of(path));
    }
    return text;
  }

  std::string only_log() const {
    const std::string domain = store::journal_dir(settings_.dir, 1) + "/shared/";
    for (const std::string& name : store::entries_of(domain)) {
      if (name.ends_with(kLogSuffix)) return domain + name;
    }
    return {};
  }

  std::string root_;
  std::string work_;
  base::Settings settings_;
  std::vector<std::unique_ptr<Rank>> ranks_;
};

// --gtest_random_seed and --gtest_repeat, with --gtest_shuffle, make a soak of these.
unsigned first_seed() { return 100 * static_cast<unsigned>(testing::UnitTest::GetInstance()->random_seed()); }

TEST_F(Rollback, UndoesRandomChangesBySeveralRanks) {
  for (unsigned seed = 0; seed < 30 && !HasFailure(); ++seed) run_random_job(first_seed() + seed, false);
}

TEST_F(Rollback, SurvivesCrashesOfItsOwn) {
  for (unsigned seed = 30; seed < 36 && !HasFailure(); ++seed) run_random_job(first_seed() + seed, true);
}

TEST_F(Rollback, CopiesWhereItCannotLink) {
  keep_checkpoints_on_another_file_system();
  for (unsigned seed = 40; seed < 42 && !HasFailure(); ++seed) run_random_job(first_seed() + seed, false);
}

TEST_F(Rollback, SetsAsideWhatItTakesOut) {
  put(work_ + "/log", "one ");
  put(work_ + "/state", "old");
  const Tree at_cut = run_past_a_cut([] {
    put("log", "two", "a");
    put("state", "newer");
    put("result", "42");
  });
  restart(1);
  EXPECT_EQ(tree(), at_cut);
  EXPECT_EQ(set_aside_text(), "log.from-4=two;result=42;state=newer;");
}

TEST_F(Rollback, LeavesOtherPeoplesFilesAlone) {
  run_past_a_cut([] { put("result", "42"); });
  put(work_ + "/notes", "mine");
  restart(1);
  EXPECT_EQ(store::entries_of(work_), std::vector<std::string>{"notes"});
}

TEST_F(Rollback, RecordsALoopOnlyOnce) {
  put(work_ + "/state", "old");
  run_past_a_cut([] {
    for (int step = 0; step < 100; ++step) {
      put("state.new", "new");
      std::rename("state.new", "state");
      put("log", "line", "a");
    }
  });
  EXPECT_EQ(read_log(only_log()).records.size(), 3);
}

TEST_F(Rollback, SavesLittleOfALargeFileWithANewHeader) {
  put(work_ + "/trajectory", std::string(8 << 20, 'x'));
  settings_.files_limit = 1 << 20;
  const Tree at_cut = run_past_a_cut([] {
    put("trajectory", "header", "r+");
    put("trajectory", "frame", "a");
  });
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

TEST_F(Rollback, RefusesBeyondTheLimitUntilTheFileIsExcluded) {
  put(work_ + "/big", std::string(2000, 'x'));
  settings_.files_limit = 1000;
  run_past_a_cut([] {
    put("big", "gone");
    put("result", "42");
  });
  const Tree at_death = tree();
  const std::string why = refusal(1);
  EXPECT_NE(why.find(work_ + "/big"), std::string::npos) << why;
  EXPECT_NE(why.find("CKPT_FILES_LIMIT"), std::string::npos) << why;
  EXPECT_EQ(tree(), at_death);

  settings_.files_exclude = {"*/b?g"};
  restart(1);
  EXPECT_EQ(store::entries_of(work_), std::vector<std::string>{"big"});
}

TEST_F(Rollback, RecordsNothingForAnExcludedDirectory) {
  store::make_private_dir(work_ + "/scratch");
  settings_.files_exclude = {work_ + "/scratch"};
  run_past_a_cut([] {
    put("scratch/file", "stays");
    put("scratchy", "goes");
  });
  settings_.files_exclude.clear();
  restart(1);
  EXPECT_EQ(contents_of(work_ + "/scratch/file"), "stays");
  EXPECT_EQ(contents_of(work_ + "/scratchy"), "missing");
}

TEST_F(Rollback, UndoesWhatMpiDoesToDeclaredFilesOnly) {
  put(work_ + "/field", "old");
  run_past_a_cut([] {
    const ScopedWhere inside(Where::InsideMpi);
    for (const char* name : {"ufs:field", "made"}) declare_mpi_file(name);
    const base::ScopedFd field(::open("field", O_WRONLY));
    base::write_all(field.get(), "newer", 5);
    ::unlink("field");
    for (const char* name : {"made", "session"}) put(name, "new");
  });
  restart(1);
  EXPECT_EQ(contents_of(work_ + "/field"), "old");
  EXPECT_EQ(contents_of(work_ + "/made"), "missing");
  EXPECT_EQ(contents_of(work_ + "/session"), "new");
}

TEST_F(Rollback, FollowsAMovedDirectory) {
  put(work_ + "/a", "old");
  run_past_a_cut([] {
    std::rename("a", "b");
    put("b", "new");
  });
  ASSERT_EQ(std::rename(work_.c_str(), (root_ + "/moved").c_str()), 0);
  settings_.path_map = {{work_, root_ + "/moved"}};
  restart(1);
  EXPECT_EQ(contents_of(root_ + "/moved/a"), "old");
}

TEST_F(Rollback, RefusesACheckpointThatTheFilesHaveBeenTakenBackPast) {
  run_past_a_cut([] { put("log", "line", "a"); });
  cut(2);
  restart(1);
  EXPECT_NE(refusal(2).find("an older checkpoint"), std::string::npos);
}

TEST_F(Rollback, RefusesADamagedJournalButNotAnUnfinishedOne) {
  const Tree at_cut = run_past_a_cut([] {
    put("a", "1");
    put("b", "2");
  });
  const std::string log = only_log();
  const std::string whole = contents_of(log);
  put(log, "#", "r+");
  if (whole[0] == '#') put(log, "?", "r+");
  EXPECT_NE(refusal(1).find("is damaged"), std::string::npos);
  put(log, whole + whole.substr(0, 45));
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

TEST_F(Rollback, RefusesIfTheJournalCouldNotBeWritten) {
  run_past_a_cut([&] {
    ::signal(SIGXFSZ, SIG_IGN);
    const rlimit tiny{10, 10};
    ::setrlimit(RLIMIT_FSIZE, &tiny);
    put("result", "42");
  });
  EXPECT_EQ(contents_of(work_ + "/result"), "42");
  EXPECT_NE(refusal(1).find("could not write"), std::string::npos);
}

TEST_F(Rollback, KnowsOfAChildUntilItIsWaitedFor) {
  run_past_a_cut([] {
    const auto answer = [] { put("answers", has_child_processes() ? "y" : "n", "a"); };
    answer();
    FILE* child = ::popen("true", "r");
    answer();
    siginfo_t ended{};
    ::waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT);
    answer();
    ::pclose(child);
    answer();
  });
  EXPECT_EQ(contents_of(work_ + "/answers"), "nyyn");
}

TEST_F(Rollback, CopiesEachNameOfAFileThatItCannotLink) {
  keep_checkpoints_on_another_file_system();
  put(work_ + "/a", "old");
  for (const char* name : {"/b", "/c"}) ASSERT_EQ(::link((work_ + "/a").c_str(), (work_ + name).c_str()), 0);
  const Tree at_cut = run_past_a_cut([] {
    ::unlink("a");
    ::unlink("b");
    put("c", "newer");
  });
  restart_and_listen(1);
  EXPECT_EQ(tree(), at_cut);
}

TEST_F(Rollback, WarnsIfItCannotJoinTheNamesOfAChangedFile) {
  keep_checkpoints_on_another_file_system();
  put(work_ + "/a", "old");
  ASSERT_EQ(::link((work_ + "/a").c_str(), (work_ + "/b").c_str()), 0);
  run_past_a_cut([] {
    put("a", "+", "a");
    ::unlink("b");
  });
  EXPECT_NE(restart_and_listen(1).find("other hard links"), std::string::npos);
}

TEST_F(Rollback, RefusesIfTheRankHadRunOutOfDescriptors) {
  put(work_ + "/state", "old");
  run_past_a_cut([] {
    const rlimit none{0, 0};
    ::setrlimit(RLIMIT_NOFILE, &none);
    ::unlink("state");
  });
  EXPECT_EQ(contents_of(work_ + "/state"), "missing");
  EXPECT_NE(refusal(1).find("could not write"), std::string::npos);
}

TEST_F(Rollback, WarnsOfProgramsStartedWithAListOfArguments) {
  run_past_a_cut([] {
    std::array<const char*, 2> environment{"WORD=three", nullptr};
    for (int way = 0; way < 3; ++way) {
      if (::fork() == 0) {
        if (way == 0) ::execl("/bin/sh", "sh", "-c", "echo one >> said", nullptr);
        if (way == 1) ::execlp("sh", "sh", "-c", "echo $0 >> said", "two", nullptr);
        if (way == 2) ::execle("/bin/./sh", "sh", "-c", "echo $WORD >> said", nullptr, environment.data());
        ::_exit(1);
      }
      ::wait(nullptr);
    }
  });
  EXPECT_EQ(contents_of(work_ + "/said"), "one\ntwo\nthree\n");
  const std::string said = restart_and_listen(1);
  for (const char* program : {"'/bin/sh'", "'sh'", "'/bin/./sh'"}) {
    EXPECT_NE(said.find(program), std::string::npos) << said;
  }
}

TEST_F(Rollback, UndoesDprintf) {
  put(work_ + "/state", "step 1");
  const Tree at_cut = run_past_a_cut([] {
    const base::ScopedFd state(::open("state", O_WRONLY));
    ::dprintf(state.get(), "%s %d", "step", 20);
  });
  EXPECT_EQ(contents_of(work_ + "/state"), "step 20");
  restart(1);
  EXPECT_EQ(tree(), at_cut);
}

TEST_F(Rollback, SyncsAFileThatIsReplacedWhileTheImageIsWritten) {
  run_past_a_cut([] {
    const auto replace = [] {
      put("state.new", "text");
      std::rename("state.new", "state");
    };
    const auto count_syncs = [](const Capture& cut) {
      file_systems_synced = 0;
      sync_files(cut.files_to_sync);
      put("counts", std::to_string(file_systems_synced), "a");
    };
    replace();
    replace();
    const Capture cut = capture(2, 0);
    count_syncs(cut);
    replace();
    count_syncs(cut);
  });
  EXPECT_EQ(contents_of(work_ + "/counts"), "01");
}

TEST_F(Rollback, WarnsOfWhatItCannotKnow) {
  put(work_ + "/log", "one");
  run_past_a_cut([] {
    put("log", "two", "a");
    EXPECT_EQ(std::system("true 1"), 0);
  });
  ::unlink((work_ + "/log").c_str());
  const std::string said = restart_and_listen(1);
  EXPECT_NE(said.find("/log could not be rolled back: it is missing"), std::string::npos) << said;
  EXPECT_NE(said.find("the job ran 'true'"), std::string::npos) << said;
}

}  // namespace
}  // namespace process::files
