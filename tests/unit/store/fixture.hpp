// A checkpoint directory of the test's own, and ways to fill and to damage it.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>

#include "job/job.hpp"
#include "store/catalog.hpp"
#include "store/disk.hpp"
#include "store/rank_writer.hpp"

class StoreTest : public testing::Test {
 protected:
  StoreTest() {
    EXPECT_NE(::mkdtemp(root.data()), nullptr);
    settings.dir = root + "/a {dir} 100% \xe9";
  }
  ~StoreTest() override {
    job.reset();
    store::remove_tree(root);
  }

  void start(int rank_count = 1) {
    job.reset();
    ranks = rank_count;
    job.emplace(job::Job::start(settings, {identity}, ranks, "mpich"));
  }

  // Every rank stores `contents` as the stream "pages".
  store::CheckpointId save(std::string_view contents = "state") {
    const store::CheckpointId id = job->begin();
    store::Totals totals;
    for (int rank = 0; rank < ranks; ++rank) {
      store::RankWriter writer(settings.dir, id, rank, settings.compression);
      writer.put("pages", contents);
      totals.stored_bytes += writer.finish().stored_bytes;
    }
    job->commit(id, totals);
    job->sweep();
    return id;
  }

  store::Manifest manifest(store::CheckpointId id) const {
    return store::read_checkpoint(settings.dir, id).manifest.value();
  }

  std::string file(store::CheckpointId id, const std::string& name) const {
    return store::checkpoint_dir(settings.dir, id) + '/' + name;
  }

  static off_t size_of(const std::string& path) {
    struct stat status {};
    EXPECT_EQ(::stat(path.c_str(), &status), 0) << path;
    return status.st_size;
  }

  static void flip_bit(const std::string& path, off_t offset) {
    const base::ScopedFd fd(::open(path.c_str(), O_RDWR));
    char byte = 0;
    ASSERT_EQ(::pread(fd.get(), &byte, 1, offset), 1) << path;
    byte ^= 4;
    ASSERT_EQ(::pwrite(fd.get(), &byte, 1, offset), 1);
  }

  template <class Action>
  static std::string error_of(Action action) {
    try {
      action();
    } catch (const base::Error& error) {
      return error.what();
    }
    return "(no error)";
  }

  // In memory, since the tests sync hundreds of times.
  std::string root = "/dev/shm/ckptpmpi-test-XXXXXX";
  base::Settings settings;
  store::JobIdentity identity{"/opt/app", {"--in=/data/in \xff%41", ""}, "/data", ""};
  std::optional<job::Job> job;
  int ranks = 1;
};

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, std::string(text))
