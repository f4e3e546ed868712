// A message is the index of its kind and then its fields in order. Numbers are base-128 varints, and texts
// and lists follow their length. One list of fields per type serves both directions.
#include "control/message.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "base/error.hpp"

namespace control {
namespace {

template <class T, class Named>
concept Is = std::same_as<std::remove_const_t<T>, Named>;

// clang-format off
auto fields(Is<seqnum::CommId> auto& m) { return std::tie(m.hi, m.lo); }
auto fields(Is<seqnum::Summary> auto& m) {
  return std::tie(m.id, m.members, m.present, m.witness, m.min_vote, m.min_entered, m.min_target, m.max_target);
}
auto fields(Is<seqnum::Target> auto& m) { return std::tie(m.id, m.seq); }
auto fields(Is<seqnum::Freed> auto& m) { return std::tie(m.id, m.members, m.count); }
auto fields(Is<seqnum::Straggler> auto& m) { return std::tie(m.rank, m.what); }
auto fields(Is<seqnum::Standing> auto& m) {
  return std::tie(m.unsettled, m.holding, m.needy, m.starved, m.moved, m.can_commit, m.can_permit, m.can_push,
                  m.undelivered, m.behind, m.stragglers);
}
auto fields(Is<seqnum::Poll> auto& m) { return std::tie(m.order, m.permit_holds, m.targets, m.retired, m.floors); }
auto fields(Is<seqnum::Report> auto& m) { return std::tie(m.standing, m.summaries, m.freed); }
auto fields(Is<Sums> auto& m) { return std::tie(m[0], m[1], m[2], m[3]); }
auto fields(Is<Outcome> auto& m) { return std::tie(m.durable, m.why); }
auto fields(Is<Totals> auto& m) {
  return std::tie(m.stored_bytes, m.image_bytes, m.expected_bytes, m.pause_seconds, m.write_seconds);
}
auto fields(Is<Wave> auto& m) { return std::tie(m.attempt, m.id, m.stop, m.by_signal, m.seconds_left, m.poll, m.ending); }
auto fields(Is<Decision> auto& m) { return std::tie(m.attempt, m.step, m.again, m.sums, m.notes); }
auto fields(Is<End> auto& m) { return std::tie(m.attempt, m.id, m.stop, m.outcome, m.ending); }
auto fields(Is<Vote> auto& m) { return std::tie(m.attempt, m.step, m.again, m.sums, m.notes); }
auto fields(Is<Progress> auto& m) { return std::tie(m.attempt, m.done, m.totals); }
auto fields(Is<Failure> auto& m) { return std::tie(m.attempt, m.why); }
auto fields(Is<Request> auto& m) { return std::tie(m.first, m.stop, m.by_signal, m.ending); }
auto fields(Is<Waiting> auto& m) { return std::tie(m.rank, m.silent); }
auto fields(Is<AskCheckpoint> auto& m) { return std::tie(m.stop); }
auto fields(Is<AskEnding> auto& m) { return std::tie(m.at_once); }
auto fields(Is<TellTimeLeft> auto& m) { return std::tie(m.seconds); }
auto fields(Is<Status> auto& m) { return std::tie(m.phase, m.ranks, m.id, m.stop, m.seconds, m.waits_for, m.written); }
auto fields(Is<Result> auto& m) { return std::tie(m.id, m.stopped, m.outcome, m.totals); }
template <class T> requires std::is_empty_v<T>
auto fields(T& /*message*/) { return std::tie(); }

constexpr auto largest(seqnum::Order /*kind*/) { return seqnum::Order::Lower; }
constexpr auto largest(Step /*kind*/) { return Step::Forked; }
constexpr auto largest(Phase /*kind*/) { return Phase::Committing; }
template <std::unsigned_integral T>
constexpr T largest(T /*kind*/) { return std::numeric_limits<T>::max(); }
// clang-format on

template <class T>
concept Number = std::unsigned_integral<T> || std::is_enum_v<T>;

constexpr double kTicksPerSecond = 1e6;
constexpr unsigned kDigitBits = 7;
constexpr unsigned kMoreDigits = 1U << kDigitBits;

class Writer {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (Number<T>) {
      auto rest = static_cast<std::uint64_t>(value);
      for (; rest >= kMoreDigits; rest >>= kDigitBits)
        bytes_.push_back(static_cast<char>(rest | kMoreDigits));
      bytes_.push_back(static_cast<char>(rest));
    } else {
      std::apply([&](const auto&... field) { (put(field), ...); }, fields(value));
    }
  }
  void put(double seconds) {
    put(static_cast<std::uint64_t>(
        std::llround((seconds > 0 ? std::min(seconds, kLongestSeconds) : 0) * kTicksPerSecond)));
  }
  void put(const std::string& text) {
    const std::size_t size = std::min(text.size(), kLongestText);
    put(size);
    bytes_.append(text, 0, size);
  }
  template <class T>
  void put(const std::vector<T>& list) {
    put(list.size());
    for (const T& item : list) put(item);
  }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  void get(T& value) {
    if constexpr (Number<T>) {
      value = static_cast<T>(number(static_cast<std::uint64_t>(largest(T{}))));
    } else {
      std::apply([&](auto&... field) { (get(field), ...); }, fields(value));
    }
  }
  void get(double& seconds) {
    seconds = static_cast<double>(number(static_cast<std::uint64_t>(kLongestSeconds * kTicksPerSecond))) /
              kTicksPerSecond;
  }
  void get(std::string& text) {
    const std::size_t size = number(kLongestText);
    if (size > rest_.size()) reject("it is cut short");
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
  }
  // Memory grows with the items that are really there, not with the length that is claimed.
  template <class T>
  void get(std::vector<T>& list) {
    for (std::uint64_t left = number(rest_.size()); left > 0; --left) get(list.emplace_back());
  }
  template <class... Kinds>
  void get(std::variant<Kinds...>& message) {
    std::uint64_t kind = number(sizeof...(Kinds) - 1);
    ((kind-- == 0 ? get(message.template emplace<Kinds>()) : void()), ...);
  }
  void expect_end() const {
    if (!rest_.empty()) reject("bytes follow its end");
  }
  [[noreturn]] static void reject(const char* why) { base::fail("a control message is malformed: {}", why); }

 private:
  std::uint64_t number(std::uint64_t limit) {
    std::uint64_t value = 0;
    for (unsigned shift = 0;; shift += kDigitBits) {
      if (rest_.empty()) reject("it is cut short");
      const std::uint64_t byte = static_cast<unsigned char>(rest_.front());
      const std::uint64_t digit = byte % kMoreDigits;
      rest_.remove_prefix(1);
      if (shift >= 64 || (digit << shift) >> shift != digit) reject("a number is too long");
      value |= digit << shift;
      if (byte < kMoreDigits) break;
    }
    if (value > limit) reject("a number is out of range");
    return value;
  }

  std::string_view rest_;
};

}  // namespace

template <class Message>
std::string encode(const Message& message) {
  Writer writer;
  writer.put(message.index());
  std::visit([&](const auto& kind) { writer.put(kind); }, message);
  return writer.take();
}

template <class Message>
Message decode(std::string_view bytes) {
  if (bytes.size() > kLongestMessage) Reader::reject("it is too long");
  Reader reader(bytes);
  Message message;
  reader.get(message);
  reader.expect_end();
  return message;
}

template std::string encode(const Down&);
template std::string encode(const Up&);
template std::string encode(const Question&);
template std::string encode(const Answer&);
template Down decode(std::string_view);
template Up decode(std::string_view);
template Question decode(std::string_view);
template Answer decode(std::string_view);

}  // namespace control
