// The input is a contact line, and also a series of control messages, each after one byte for its length and
// one for its sender. Whatever decodes is given to a real node or coordinator, which must survive any order
// of them.
#include <string_view>

#include "base/error.hpp"
#include "control/address.hpp"
#include "control/coordinator.hpp"
#include "control/node.hpp"
#include "target.hpp"

namespace {

using namespace control;

enum Sender : char { kParent, kFirstChild, kSecondChild, kRootNode, kCommand, kJob, kSenders };

struct DeafPort final : Node::Port, Coordinator::Port {
  void send_up(Up /*message*/) override {}
  void send_down(std::size_t /*child*/, Down /*message*/) override {}
  void cut_reached(const Attempt& /*attempt*/) override {}
  void cut_is_late(const Attempt& /*attempt*/) override {}
  void finished(const Attempt& /*attempt*/, const Outcome& /*outcome*/) override {}
  void send(Down /*message*/) override {}
  void begin() override {}
  void commit(CheckpointId /*id*/, const Totals& /*totals*/) override {}
  void ended(AttemptNumber /*attempt*/, const Result& /*result*/, base::Seconds /*took*/) override {}
};

template <class Message>
Message decode_stably(std::string_view bytes) {
  auto message = decode<Message>(bytes);
  const std::string again = encode(message);
  fuzz::require(again.size() <= bytes.size() && encode(decode<Message>(again)) == again);
  return message;
}

template <class Message>
std::string framed(Sender sender, const Message& message) {
  const std::string bytes = encode(message);
  return std::string{static_cast<char>(bytes.size()), sender} + bytes;
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  const seqnum::CommId id = seqnum::kWorldId;
  const seqnum::Report report{
      {.unsettled = true, .needy = true, .behind = 1, .stragglers = {{1, "on world"}}},
      {{id, 4, 2, 1, 3, 2, 1, 2}},
      {{{7, 7}, 2, 1}}};
  std::string talk;
  for (const auto order :
       {seqnum::Order::Ask, seqnum::Order::Commit, seqnum::Order::Push, seqnum::Order::Cut}) {
    talk += framed(kParent, Down(Wave{1, 5, false, true, 2.5, {order, true, {{id, 3}}, {{7, 7}}}}));
    for (const Sender child : {kFirstChild, kSecondChild}) talk += framed(child, Up(report));
  }
  std::string upward;
  for (const Sender sender : {kFirstChild, kRootNode}) {
    for (const Up& message :
         {Up(Request{1, true, true}), Up(report), Up(Stirred{}), Up(Vote{1, Step::Forked, false, {1}}),
          Up(Waiting{2, true}), Up(Progress{1, true, {1, 2, 3, 0.5, 2}}), Up(Failure{1, "why"}),
          Up(Finalizing{})}) {
      upward += framed(sender, message);
    }
  }
  const std::string ending = framed(kParent, Down(Decision{1, Step::Forked, false, {4}})) + upward +
                             framed(kParent, Down(End{1, 5, true, {true, ""}})) +
                             framed(kParent, Down(Farewell{}));
  Address address;
  address.count = 1;
  return {talk + ending,
          framed(kCommand, Question(AskCheckpoint{true})) + framed(kJob, Answer(Status{})) +
              framed(kJob, Answer(Result{})),
          format_contact(address, Token{})};
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  try {
    fuzz::require(parse_contact(rest).address.count <= Address::kMostIps);
  } catch (const base::Error&) {
  }

  DeafPort port;
  base::Deadline now;
  seqnum::Gate gate(true);
  gate.pass(*gate.open(seqnum::kWorldId, 4, "world"));
  gate.release(gate.open({7, 7}, 2, "freed"));
  Node node(0, 4, base::Seconds(1), gate, port);
  Coordinator coordinator(4, base::Seconds(1), Schedule({}, now), port);
  while (rest.size() >= 2) {
    const int sender = static_cast<unsigned char>(rest[1]) % kSenders;
    const std::string_view bytes = rest.substr(2, static_cast<unsigned char>(rest[0]));
    rest.remove_prefix(2 + bytes.size());
    now += std::chrono::milliseconds(70);
    try {
      switch (sender) {
        case kParent:
          node.from_parent(decode_stably<Down>(bytes), now);
          break;
        case kRootNode:
          coordinator.receive(decode_stably<Up>(bytes), now);
          break;
        case kCommand:
          decode_stably<Question>(bytes);
          break;
        case kJob:
          decode_stably<Answer>(bytes);
          break;
        default:
          node.from_child(sender - kFirstChild, decode_stably<Up>(bytes), now);
      }
    } catch (const base::Error&) {
    }
    node.tick(now);
    coordinator.tick(now);
    coordinator.begun(5);
    coordinator.status(now);
  }
  return 0;
}
