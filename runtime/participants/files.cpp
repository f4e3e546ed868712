// The application's files, and what it reads and prints through its script.
#include "files/files.hpp"

#include <algorithm>

#include "files/programs/children.hpp"
#include "files/standard_streams.hpp"
#include "files/usage/usage.hpp"
#include "runtime/boundary.hpp"
#include "runtime/participant.hpp"

namespace runtime {
namespace {

class ScriptAndStreams final : public Participant {
 public:
  using Participant::Participant;

  void save() override {
    std::ranges::move(save_script_and_streams(checkpoint.cut.attempt.id, checkpoint.records),
                      std::back_inserter(checkpoint.files_to_sync));
  }

  void restore() override { files::reopen_streams(); }
};

class OpenFiles final : public Participant {
 public:
  using Participant::Participant;

  void save() override {
    capture_ = files::capture(checkpoint.cut.attempt.id, checkpoint.rank.number);
    // A job that stops leaves its files alone, so the writer can read them where they are.
    if (!checkpoint.is_last() && !files::copy_carried_files(capture_))
      checkpoint.cut.copy_on_write_fits = false;
    std::ranges::copy(capture_.reserved, std::back_inserter(checkpoint.plan.reserved));
    std::ranges::move(capture_.files_to_sync, std::back_inserter(checkpoint.files_to_sync));
    checkpoint.records.merge(capture_.records);
  }

  void all_forked() override {
    files::begin_period(capture_);
    capture_ = {};  // it holds the contents of files that have no name
  }

  void restore() override {
    criu_bridge::Handover& handover = checkpoint.handover;
    files::reopen(capture_, checkpoint.rank.settings, handover.descriptors, handover.environment);
    files::use_installation(checkpoint.rank.tool);
  }

  void go_on() override {
    if (checkpoint.is_restored()) files::end_restart();
  }

 private:
  files::Capture capture_;
};

}  // namespace

std::unique_ptr<Participant> script_and_streams(Checkpoint& checkpoint) {
  return std::make_unique<ScriptAndStreams>(checkpoint);
}

std::unique_ptr<Participant> open_files(Checkpoint& checkpoint) {
  return std::make_unique<OpenFiles>(checkpoint);
}

}  // namespace runtime
