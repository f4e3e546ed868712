// What ties a rank to one launch of its job: the launcher's settings, the other ranks and the directory. None
// of it is saved. A restart drops it, and makes it anew.
#include "process/continuity/identity.hpp"
#include "runtime/join.hpp"
#include "runtime/participant.hpp"
#include "runtime/start_up.hpp"

namespace runtime {
namespace {

class Membership final : public Participant {
 public:
  using Participant::Participant;

  std::string refuse() const override { return Host::why_no_image(); }

  // Collective: it returns once every rank has restored the participants below this one.
  void restore() override {
    rejoin_job();
    ++checkpoint.rank.restarts;
  }
};

class Launch final : public Participant {
 public:
  using Participant::Participant;

  void restore() override {
    forget_old_launch(checkpoint.rank);
    checkpoint.handover = criu_bridge::receive_handover();
    adopt(checkpoint.rank, checkpoint.handover);
  }

 private:
  // These objects close their descriptors' numbers, which is harmless only while nothing is open.
  static void forget_old_launch(Rank& rank) {
    rank.plane.reset();
    rank.host.reset();
    if (rank.job) rank.job->forget_after_restart();
    rank.job.reset();
  }

  static void adopt(Rank& rank, const criu_bridge::Handover& handover) {
    std::vector<const char*> variables;
    variables.reserve(handover.environment.size() + 1);
    for (const std::string& variable : handover.environment) variables.push_back(variable.c_str());
    variables.push_back(nullptr);
    // Relative paths start from where the job was launched, which the path map may move.
    rank.identity = store::map_identity(rank.identity, handover.path_map);
    rank.settings = base::read_settings(variables.data(), rank.identity.working_dir);
    rank.settings.path_map = handover.path_map;
    rank.settings.dir = handover.dir;
    rank.tool = handover.tool;
    rank.mpi = handover.mpi;
    rank.launched = base::deadline_in(base::Seconds(-handover.seconds_since_launch));
    rank.pid = process::kernel_pid();
    apply_settings();
  }
};

}  // namespace

std::unique_ptr<Participant> membership(Checkpoint& checkpoint) {
  return std::make_unique<Membership>(checkpoint);
}

std::unique_ptr<Participant> launch(Checkpoint& checkpoint) { return std::make_unique<Launch>(checkpoint); }

}  // namespace runtime
