#include "drain/messages/partitioned.hpp"

#include <compare>
#include <map>

#include "drain/messages/internal.hpp"

namespace drain {
namespace {

struct Channel {
  seqnum::CommId comm;
  int source = 0;
  int tag = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): the 0 is the compiler's own
  auto operator<=>(const Channel&) const = default;
};

struct Offer {
  Channel channel;
  std::int64_t data_tag = 0;
};

class Partitioned : public Operation {
 public:
  Partitioned(const Data& data, int partitions)
      : data_(data), type_(handles::Datatype::find(data.type)), partitions_(partitions) {
    if (partitions < 0) fail(MPI_ERR_ARG);
    packed_size(data);
  }

  bool persistent() const override { return true; }
  void cancel(Request&) override { fail(MPI_ERR_REQUEST); }
  void check_partition(int partition) const {
    if (partition < 0 || partition >= partitions_) fail(MPI_ERR_OTHER);
  }

 protected:
  bool transferred() {
    if (!transfer_) handles::progress();
    return transfer_ && transfer_->test();
  }

  Data data_;
  Ref<handles::Datatype> type_;
  int partitions_;
  Ref<Request> transfer_;
};

class PartitionedSend final : public Partitioned {
 public:
  PartitionedSend(const Data& data, int partitions, Peer to, Comm& comm)
      : Partitioned(data, partitions),
        receiver_(to.rank == MPI_PROC_NULL ? to.rank : comm.world_rank_of(to.rank)) {
    send_internal(Offer{{comm.counter->id(), comm.rank, to.tag}, tag_.value()},
                  {receiver_, kPartitionOfferTag});
  }

  void start(Request&) override {
    transfer_ = {};
    missing_ = partitions_;
    send_if_ready();
  }
  void mark_ready() {
    --missing_;
    send_if_ready();
  }
  void advance(Request& request) override {
    if (transferred()) request.finish(empty_status(), transfer_->error);
  }

 private:
  void send_if_ready() {
    if (missing_ != 0) return;
    const Peer to{receiver_, tag_.value()};
    if (std::exchange(has_sent_, true)) {
      transfer_ = start_send(data_, to, Comm::internal());
      return;
    }
    // The receiver may be inside a native call without having seen the offer, and could post nothing there.
    send_copy(data_, to, Comm::internal());
    transfer_ = Request::done(nullptr, empty_status());
  }

  InternalTag tag_{InternalTag::Use::Partition};
  int receiver_;
  int missing_ = 0;
  bool has_sent_ = false;
};

class PartitionedReceive;

// Interposer state. A multimap keeps equal keys in the order of insertion. A receive that was freed unpaired
// leaves a null, which still uses up its offer.
struct Unpaired {
  std::multimap<Channel, PartitionedReceive*> receives;
  std::multimap<Channel, Peer> offers;
};
Unpaired& unpaired() { return base::immortal<Unpaired>(); }

class PartitionedReceive final : public Partitioned {
 public:
  PartitionedReceive(const Data& data, int partitions, Peer from, Comm& comm)
      : Partitioned(data, partitions), from_(from) {
    if (from.rank == MPI_PROC_NULL) {
      sender_ = from;
      from_.tag = MPI_ANY_TAG;
      return;
    }
    unpaired().receives.emplace(Channel{comm.counter->id(), from.rank, from.tag}, this);
    idle_tasks.add(IdleTask::PairPartitionedReceives, pair_partitioned_receives);
  }
  PartitionedReceive(const PartitionedReceive&) = delete;
  PartitionedReceive& operator=(const PartitionedReceive&) = delete;
  ~PartitionedReceive() override {
    if (sender_) return;
    for (auto& entry : unpaired().receives) {
      if (entry.second == this) entry.second = nullptr;
    }
  }

  void pair_with(Peer sender) {
    sender_ = sender;
    if (started_) post();
  }
  void start(Request&) override {
    transfer_ = {};
    run_idle_tasks();
    started_ = true;
    if (sender_) post();
  }
  void advance(Request& request) override {
    if (!transferred()) return;
    request.finish_as(*transfer_);
    request.status.MPI_SOURCE = from_.rank;
    request.status.MPI_TAG = from_.tag;
  }

 private:
  void post() { transfer_ = start_receive(data_, *sender_, Comm::internal()); }

  Peer from_;
  std::optional<Peer> sender_;
  bool started_ = false;
};

template <class Kind>
Kind& operation_of(Request& request, int partition) {
  auto* const operation = dynamic_cast<Kind*>(request.operation.get());
  if (operation == nullptr) fail(MPI_ERR_REQUEST, request.culprit());
  operation->check_partition(partition);
  return *operation;
}

}  // namespace

Ref<Request> make_partitioned_send(const Data& data, int partitions, Peer to, Comm& comm) {
  return Request::driven_by(std::make_unique<PartitionedSend>(data, partitions, to, comm), &comm);
}

Ref<Request> make_partitioned_receive(const Data& data, int partitions, Peer from, Comm& comm) {
  return Request::driven_by(std::make_unique<PartitionedReceive>(data, partitions, from, comm), &comm);
}

void mark_ready(MPI_Request handle, int partition) {
  Request& request = Request::at(handle);
  if (!request.is_open()) fail(MPI_ERR_REQUEST, request.culprit());
  operation_of<PartitionedSend>(request, partition).mark_ready();
}

bool has_arrived(MPI_Request handle, int partition) {
  if (handle == MPI_REQUEST_NULL) return true;
  Request& request = Request::at(handle);
  operation_of<PartitionedReceive>(request, partition);
  run_idle_tasks();
  return !request.is_open() || request.test();
}

void pair_partitioned_receives() {
  Offer offer;
  while (const auto sender = take_internal(kPartitionOfferTag, {&offer, sizeof offer, MPI_BYTE})) {
    unpaired().offers.emplace(offer.channel, Peer{*sender, static_cast<int>(offer.data_tag)});
  }
  auto& receives = unpaired().receives;
  for (auto receive = receives.begin(); receive != receives.end();) {
    const auto match = unpaired().offers.lower_bound(receive->first);
    if (match == unpaired().offers.end() || match->first != receive->first) {
      ++receive;
      continue;
    }
    if (receive->second != nullptr) receive->second->pair_with(match->second);
    unpaired().offers.erase(match);
    receive = receives.erase(receive);
  }
  if (receives.empty()) idle_tasks.remove(IdleTask::PairPartitionedReceives);
}

}  // namespace drain
