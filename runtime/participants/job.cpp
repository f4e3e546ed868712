// What ties a rank to one launch of its job: the launcher's settings, the other ranks and the directory. None
// of it is saved. A restart drops it, and makes it anew.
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
    checkpoint.company.forget_links();
    forget_old_launch(checkpoint.rank);
    checkpoint.handover = criu_bridge::receive_handover();
    adopt_new_launch(checkpoint.rank, checkpoint.handover);
  }
};

}  // namespace

std::unique_ptr<Participant> membership(Checkpoint& checkpoint) {
  return std::make_unique<Membership>(checkpoint);
}

std::unique_ptr<Participant> launch(Checkpoint& checkpoint) { return std::make_unique<Launch>(checkpoint); }

}  // namespace runtime
