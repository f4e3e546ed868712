#include "drain/messages/synchronous.hpp"

#include <map>
#include <tuple>

#include "drain/messages/internal.hpp"

namespace drain {
namespace {

// The messages with one communicator, destination and tag. Tracked only while a synchronous one is open.
struct Stream {
  std::uint64_t sent = 0;
  std::uint64_t open = 0;
};
using Streams = std::pmr::map<std::tuple<const Comm*, int, int>, Stream>;

// Interposer state.
struct SynchronousSends {
  Streams streams{pool()};
  std::uint64_t drains_begun = 0;
  std::vector<Receipt> due_receipts;
};
SynchronousSends& synchronous() { return base::immortal<SynchronousSends>(); }

struct Notice {
  seqnum::CommId comm;
  int source = 0;
  int tag = 0;
  std::uint64_t sent_since = 0;
  std::uint64_t drain = 0;
  std::int64_t receipt_tag = 0;
};

class SynchronousSend final : public Operation {
 public:
  SynchronousSend(Ref<Request> message, Peer to)
      : message_(std::move(message)),
        to_(to),
        stream_(synchronous().streams.try_emplace({message_->comm.get(), to.rank, to.tag}).first),
        position_(stream_->second.sent) {
    ++stream_->second.open;
    ++message_->comm->open_synchronous_sends;
  }

  void advance(Request& request) override {
    if (!message_->test() || (receipt_ && !receipt_->test())) return;
    if (--stream_->second.open == 0) synchronous().streams.erase(stream_);
    --message_->comm->open_synchronous_sends;
    request.finish_as(*message_);
  }

  void cancel(Request&) override {
    if (!receipt_) message_->cancel();
  }

  void before_drain(Request&) override {
    if (receipt_ || message_->test()) return;
    Comm& comm = *message_->comm;
    const int receiver = comm.world_rank_of(to_.rank);
    const int tag = receipt_tag_.emplace(InternalTag::Use::Receipt).value();
    send_internal(Notice{comm.counter->id(), comm.rank, to_.tag, stream_->second.sent - position_,
                         synchronous().drains_begun, tag},
                  {receiver, kNoticeTag});
    receipt_ = start_receive({nullptr, 0, MPI_BYTE}, {receiver, tag}, Comm::internal());
  }

 private:
  Ref<Request> message_;
  Peer to_;
  Streams::iterator stream_;
  std::uint64_t position_;
  std::optional<InternalTag> receipt_tag_;
  Ref<Request> receipt_;
};

// The receipts that a stream's messages are to carry, by distance from the end of the queue.
using Wanted = std::multimap<std::uint64_t, Receipt>;

void attach_receipts(const Comm* comm, int source, int tag, const std::vector<Drained*>& held,
                     Wanted& wanted) {
  std::uint64_t distance = 0;
  if (const DrainedQueue* queue = comm != nullptr ? DrainedQueue::of(*comm) : nullptr) {
    queue->walk_back(source, tag, [&](Drained& message) {
      for (; !wanted.empty() && wanted.begin()->first == distance; wanted.erase(wanted.begin())) {
        message.receipts.push_back(wanted.begin()->second);
      }
      ++distance;
      return !wanted.empty();
    });
  }
  for (const auto& [place, receipt] : wanted) {
    (held.empty() ? synchronous().due_receipts : held[std::min(place - distance, held.size() - 1)]->receipts)
        .push_back(receipt);
  }
}

void take_notices(bool queues_are_whole) {
  std::map<std::tuple<seqnum::CommId, int, int>, Wanted> by_stream;
  Notice notice;
  while (const auto sender = take_internal(kNoticeTag, {&notice, sizeof notice, MPI_BYTE})) {
    const bool exact = queues_are_whole && notice.drain == synchronous().drains_begun;
    by_stream[{notice.comm, notice.source, notice.tag}].emplace(
        exact ? notice.sent_since : 0, Receipt{*sender, static_cast<int>(notice.receipt_tag)});
  }
  if (by_stream.empty()) return;
  std::map<seqnum::CommId, const Comm*> with_queues;
  Comm::for_each([&](const Comm& comm) {
    if (comm.inbox) with_queues[comm.counter->id()] = &comm;
  });
  Message::Held held = Message::held();
  for (auto& [stream, wanted] : by_stream) {
    const auto& [id, source, tag] = stream;
    attach_receipts(with_queues[id], source, tag, held[stream], wanted);
  }
}

}  // namespace

void detail::count_later_send(const Comm& comm, Peer to) {
  const auto found = synchronous().streams.find({&comm, to.rank, to.tag});
  if (found != synchronous().streams.end()) ++found->second.sent;
}

Ref<Request> start_synchronous_send(const Data& data, Peer to, Comm& comm) {
  MPI_Request real;
  check(native::send_synchronously(data, to, comm.real, &real));
  detail::count_send(comm, to);
  Ref<Request> message = Request::native(Request::Role::Send, &comm, real);
  if (to.rank == MPI_PROC_NULL) return message;
  return Request::driven_by(std::make_unique<SynchronousSend>(std::move(message), to), &comm);
}

void send_receipt(Receipt receipt) {
  detach(start_send({nullptr, 0, MPI_BYTE}, {receipt.world_rank, receipt.tag}, Comm::internal()));
}

void begin_notices() { ++synchronous().drains_begun; }

void file_notices() {
  take_notices(true);
  idle_tasks.remove(IdleTask::AnswerLateNotices);
}

void send_due_receipts() {
  for (const Receipt& receipt : std::exchange(synchronous().due_receipts, {})) send_receipt(receipt);
}

void answer_late_notices() {
  take_notices(false);
  send_due_receipts();
}

}  // namespace drain
