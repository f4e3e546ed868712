// What the application has asked to do itself, through ckpt_add_hook().
#include "runtime/participant.hpp"

namespace runtime {
namespace {

class ApplicationHooks final : public Participant {
 public:
  using Participant::Participant;

  void save() override { checkpoint.rank.hooks.run(CKPT_BEFORE_CHECKPOINT); }

  void go_on() override {
    checkpoint.rank.hooks.run(checkpoint.is_restored() ? CKPT_AFTER_RESTART : CKPT_AFTER_CONTINUE);
  }
};

}  // namespace

std::unique_ptr<Participant> hooks(Checkpoint& checkpoint) {
  return std::make_unique<ApplicationHooks>(checkpoint);
}

}  // namespace runtime
