// A job in a directory of the test's own.
#pragma once

#include <optional>

#include "../store/fixture.hpp"
#include "job/job.hpp"

class RunningJobTest : public DirectoryTest {
 protected:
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
      const auto writer = job::write_rank(job::Place(settings.dir), id, rank, settings.compression);
      writer->put("pages", contents);
      totals.stored_bytes += writer->finish().stored_bytes;
    }
    job->commit(id, totals);
    job->sweep();
    return id;
  }

  std::optional<job::Job> job;
  int ranks = 1;
};
