#include "control/client.hpp"

#include <optional>
#include <utility>

#include "base/error.hpp"
#include "control/channel.hpp"

namespace control {
namespace {

constexpr base::Seconds kTimeToReachRoot{3};
constexpr base::Seconds kTimeToAnswer{15};
// The root's control thread is silent while the store commits, which a busy file system makes slow.
constexpr base::Seconds kTimeToCommit{600};
constexpr std::size_t kLongestAnswer = 4 * kLongestText;

// Calls `receive` until it gives something, the connection ends or the time is up.
template <class Receive>
auto await(Channel& channel, base::Seconds limit, Receive receive) {
  const base::Deadline connected_by = base::deadline_in(kTimeToReachRoot);
  const base::Deadline answered_by = base::deadline_in(limit);
  for (;;) {
    channel.flush();
    const base::Deadline deadline = channel.flushed() ? answered_by : connected_by;
    auto received = receive();
    if (received || channel.error() != 0 || base::Clock::now() >= deadline) return received;
    pollfd interest = channel.interest();
    wait_for({&interest, 1}, deadline);
  }
}

std::string trouble(const Channel& channel) {
  return base::errno_text(channel.error() != 0 ? channel.error() : ETIMEDOUT);
}

Channel ask(std::string_view text, const Question& question) {
  const Contact contact = parse_contact(text);
  if (out_of_reach(contact)) {
    base::fail("the job runs on {} alone and listens only there; run this command on that host",
               contact.host);
  }
  const Address address = nearest_first(contact.address);
  std::string why;
  for (const Address::Ip& ip : std::span(address.ips).first(address.count)) {
    Channel channel = Channel::dial(ip, address.port, kTimeToAnswer);
    channel.send(Hello{.token = contact.token});
    const std::optional<Hello> hello = await(channel, kTimeToAnswer, [&] { return channel.receive_hello(); });
    if (!hello) {
      why = trouble(channel);
      continue;
    }
    if (hello->version != kProtocolVersion) {
      base::fail(
          "the job speaks version {} of the control protocol and this command version {}; use the "
          "ckptpmpi that the job runs with",
          hello->version, kProtocolVersion);
    }
    channel.send(0, encode(question));
    return channel;
  }
  base::fail("cannot reach the job's rank 0 on {}, TCP port {}: {}", contact.host, address.port, why);
}

Answer next_answer(Channel& channel, base::Seconds limit) {
  const std::optional<Frame> frame =
      await(channel, limit, [&] { return channel.receive_frame(kLongestAnswer); });
  if (!frame) base::fail("the job ended or stopped answering: {}", trouble(channel));
  return decode<Answer>(frame->message);
}

}  // namespace

Status ask_status(std::string_view contact) {
  Channel channel = ask(contact, AskStatus{});
  Answer answer = next_answer(channel, kTimeToAnswer);
  if (auto* status = std::get_if<Status>(&answer)) return std::move(*status);
  base::fail("the job's answer is not a status");
}

Result ask_checkpoint(std::string_view contact, bool stop,
                      const std::function<void(const Status&)>& progress) {
  Channel channel = ask(contact, AskCheckpoint{stop});
  for (;;) {
    Answer answer = next_answer(channel, kTimeToCommit);
    if (auto* result = std::get_if<Result>(&answer)) return std::move(*result);
    if (progress) progress(std::get<Status>(answer));
  }
}

}  // namespace control
