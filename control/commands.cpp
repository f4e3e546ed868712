#include "control/commands.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace control {
namespace {

constexpr std::size_t kMostCommands = 64;
constexpr std::size_t kLongestQuestion = 64;
constexpr std::chrono::seconds kTimeToAsk{15};
constexpr std::chrono::milliseconds kStatusEvery{200};

void answer(Channel& channel, const Answer& message) { channel.send(0, encode(message)); }

}  // namespace

void Commands::add(Channel channel, base::Deadline now) {
  if (commands_.size() < kMostCommands) commands_.push_back({std::move(channel), now + kTimeToAsk, {}});
}

void Commands::serve(Coordinator& coordinator, base::Deadline now) {
  std::erase_if(commands_, [&](Command& command) {
    try {
      return !serve(command, coordinator, now);
    } catch (const base::Error&) {
      return true;
    }
  });
  // Not in the loop: the attempt's end removes commands too.
  if (std::exchange(hurried_, false)) coordinator.end_at_once(now);
}

bool Commands::serve(Command& command, Coordinator& coordinator, base::Deadline now) {
  command.channel.flush();
  if (const std::optional<Frame> frame = command.channel.receive_frame(kLongestQuestion)) {
    const auto question = decode<Question>(frame->message);
    const auto* checkpoint = std::get_if<AskCheckpoint>(&question);
    const auto* ending = std::get_if<AskEnding>(&question);
    if (const auto* left = std::get_if<TellTimeLeft>(&question))
      coordinator.schedule().allocation_ends_in(base::Seconds(left->seconds), now);
    command.asks_ending = ending != nullptr && !ending->at_once;
    if (checkpoint == nullptr && !command.asks_ending) {
      hurried_ |= ending != nullptr;
      answer(command.channel, coordinator.status(now));
      return false;
    }
    command.awaits =
        checkpoint != nullptr ? coordinator.request(checkpoint->stop) : coordinator.request_ending();
    command.due = now + kStatusEvery;
    if (!command.awaits) {
      answer(command.channel, Result{.outcome = {false, "the job is ending"}, .totals = {}});
      return false;
    }
  }
  if (now >= command.due) {
    if (!command.awaits) return false;
    if (command.channel.flushed()) answer(command.channel, coordinator.status(now));
    command.due = now + kStatusEvery;
  }
  return command.channel.error() == 0;
}

void Commands::attempt_ended(AttemptNumber attempt, const Result& result, const Coordinator& coordinator) {
  std::erase_if(commands_, [&](Command& command) {
    if (command.awaits == attempt && coordinator.tries_again()) ++*command.awaits;
    if (!command.awaits || (*command.awaits > attempt && !result.stopped && !coordinator.is_ending()))
      return false;
    if (command.asks_ending && coordinator.ranks_were_signalled()) answer(command.channel, AlsoSignalled{});
    answer(command.channel, result);
    return true;
  });
}

void Commands::add_interests(std::vector<pollfd>& fds) const {
  for (const Command& command : commands_) fds.push_back(command.channel.interest());
}

base::Deadline Commands::alarm() const {
  return commands_.empty() ? seqnum::kNever : std::ranges::min_element(commands_, {}, &Command::due)->due;
}

void Commands::disown() {
  for (Command& command : commands_) command.channel.disown();
}

}  // namespace control
