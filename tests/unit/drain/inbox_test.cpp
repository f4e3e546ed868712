// The drained queue against the standard's own words: a receive gets the oldest message that it matches.
#include "drain/messages/inbox.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <vector>

namespace {

using Queue = drain::Inbox<int>;
constexpr int kAny = Queue::kAny;

struct Sent {
  int source;
  int tag;
  int serial;
};

// Few values, so that messages often compete for a receive.
int some_value() { return *rc::gen::inRange(0, 3); }
int some_value_or_wildcard() { return *rc::gen::inRange(kAny, 3); }

void push_some(Queue& queue, std::vector<Sent>& model, int& serial) {
  const Sent message{some_value(), some_value(), ++serial};
  model.push_back(message);
  queue.push(message.source, message.tag, std::make_unique<int>(message.serial));
}

void receive_some(Queue& queue, std::vector<Sent>& model) {
  const int source = some_value_or_wildcard();
  const int tag = some_value_or_wildcard();
  const auto oldest = std::ranges::find_if(model, [&](const Sent& message) {
    return (source == kAny || source == message.source) && (tag == kAny || tag == message.tag);
  });
  const int* const probed = queue.peek(source, tag);
  const std::unique_ptr<int> received = queue.take(source, tag);
  RC_ASSERT(probed == received.get());
  RC_ASSERT((received == nullptr) == (oldest == model.end()));
  if (received == nullptr) return;
  RC_ASSERT(*received == oldest->serial);
  model.erase(oldest);
}

void play(Queue& queue, std::vector<Sent>& model) {
  int serial = 0;
  for (const bool arrives : *rc::gen::arbitrary<std::vector<bool>>()) {
    if (arrives) push_some(queue, model, serial);
    if (!arrives || some_value() == 0) receive_some(queue, model);
    if (arrives) push_some(queue, model, serial);
    RC_ASSERT(queue.empty() == model.empty());
  }
}

}  // namespace

TEST(Inbox, ProbesAndReceivesGetTheOldestMatch) {
  EXPECT_TRUE(rc::check([] {
    Queue queue;
    std::vector<Sent> model;
    play(queue, model);
    for (const Sent& message : model) RC_ASSERT(*queue.take(kAny, kAny) == message.serial);
    RC_ASSERT(queue.empty());
  }));
}

TEST(Inbox, WalksOneStreamFromItsNewestMessage) {
  EXPECT_TRUE(rc::check([] {
    Queue queue;
    std::vector<Sent> model;
    play(queue, model);
    const int source = some_value();
    const int tag = some_value();
    std::vector<int> expected;
    for (const Sent& message : model) {
      if (message.source == source && message.tag == tag) expected.insert(expected.begin(), message.serial);
    }
    std::vector<int> walked;
    queue.walk_back(source, tag, [&](int serial) {
      walked.push_back(serial);
      return true;
    });
    RC_ASSERT(walked == expected);
  }));
}
