// Forked ranks change files through the real interposers, and a rollback must give back the tree of the cut.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cstdio>
#include <functional>
#include <map>

#include "base/error.hpp"
#include "base/paths.hpp"
#include "files/files.hpp"
#include "files/owners/owners.hpp"
#include "files/programs/children.hpp"
#include "job/journal_place.hpp"
#include "journal/rollback.hpp"
#include "journal/undo_log.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace files {

using Tree = std::map<std::string, std::string>;
using Action = std::function<void(unsigned)>;

inline std::string contents_of(const std::string& path) {
  return store::read_whole(path, SIZE_MAX).value_or("missing");
}

inline void put(const std::string& path, const std::string& text, const char* mode = "w") {
  if (FILE* file = std::fopen(path.c_str(), mode)) {
    std::fwrite(text.data(), 1, text.size(), file);
    std::fclose(file);
  }
}

inline void list_tree(const std::string& directory, Tree& tree) {
  for (const std::string& name : store::entries_of(directory)) {
    const std::string path = fmt::format("{}/{}", directory, name);
    const base::Status status = base::status_of(path).value();
    std::string& entry = tree[path] = fmt::format("mode {:o} {}", status.st_mode, base::link_target(path));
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
      ::dup2(ends[1], kChannel);
      set_label(kChannel, {}, false);  // as if inherited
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

  static void serve(const base::Settings& settings, int number, const Action& action) noexcept {
    ::close_range(3, kChannel - 1, 0);
    start(settings);
    use_installation(TOOL);
    for (Order order{}; ::read(kChannel, &order, sizeof order) > 0;) {
      if (order.is_cut) {
        begin_period(capture(order.argument, number));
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

  void keep_checkpoints_on_another_file_system() {
    settings_.dir = testing::TempDir() + base::name_of(root_);
  }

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
    job::JournalPlace(settings_.dir).make_period(id);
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
    for (int rank = 2; rank >= 0; --rank) journal::plan_roll_back(settings_.dir, id, rank, settings_)();
  }

  void restart_regardless(unsigned id) {
    settings_.accept.files = true;
    restart(id);
    settings_.accept.files = false;
  }

  std::string restart_and_listen(unsigned id) {
    testing::internal::CaptureStderr();
    const std::string why = refusal(id);
    EXPECT_EQ(why, "not refused");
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

  std::string set_aside_text() const {
    Tree aside;
    list_tree(job::JournalPlace(settings_.dir).set_aside_dir(), aside);
    std::string text;
    for (const auto& [path, entry] : aside) {
      if (S_ISREG(base::status_of(path)->st_mode))
        text += fmt::format("{}={};", base::name_of(path), contents_of(path));
    }
    return text;
  }

  std::string only_log() const {
    const std::string domain = job::JournalPlace(settings_.dir).period_dir(1) + "/shared/";
    for (const std::string& name : store::entries_of(domain)) {
      if (name.ends_with(journal::kLogSuffix)) return domain + name;
    }
    return {};
  }

  std::string root_;
  std::string work_;
  base::Settings settings_;
  std::vector<std::unique_ptr<Rank>> ranks_;
};

}  // namespace files
