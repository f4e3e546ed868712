// Point-to-point events. Wildcards are used only where one message can match, or where the order does not
// matter.
#pragma once

#include <array>

#include "script.hpp"

// A few messages with one tag from one rank to another, which must arrive in order.
class Burst {
 public:
  Burst(Script& script, CommPtr comm)
      : script_(script),
        comm_(std::move(comm)),
        from_(script.any_of(comm_->first)),
        to_(script.any_of(comm_->is_inter() ? comm_->second : comm_->first)),
        tag_(script.new_tag()),
        count_(script.one_in(8) ? script.pick(40000) : script.pick(20)),
        send_stride_(1 + script.pick(2)),
        receive_stride_(1 + script.pick(2)),
        parts_(1 + script.pick(3)),
        send_way_(script.pick(kWaysToComplete)),
        receive_way_(script.pick(kWaysToComplete)),
        any_source_(script.one_in(2)),
        mode_(static_cast<Mode>(script.pick(count_ > 1000 ? 2 : 3))),
        persistent_(script.one_in(4)) {
    if (script.one_in(2)) std::swap(from_, to_);
  }

  static void event(Script& script, const CommPtr& comm) {
    const auto burst = std::make_shared<Burst>(script, comm);
    const auto finish = [burst] { burst->finish(); };
    const bool blocking = script.one_in(2);
    if (script.one_in(2)) {
      burst->send(false);
      script.later(comm, Script::Before::Free, [=, &script] {
        if (blocking) {
          burst->receive_now();
        } else {
          burst->post_receives();
        }
        script.later(comm, Script::Before::Nothing, finish);
      });
    } else {
      burst->post_receives();
      script.later(comm, Script::Before::Free, [=, &script] {
        if (script.one_in(3)) burst->make_ready();
        burst->send(blocking);
        script.later(comm, Script::Before::Nothing, finish);
      });
    }
  }

 private:
  enum class Mode { Standard, Synchronous, Buffered, Ready };
  struct Part {
    std::vector<unsigned> sent;
    std::vector<unsigned> received;
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Request receive = MPI_REQUEST_NULL;
  };

  // Calls `call` with a type for count_ elements, which is freed while the operation may still be open.
  template <class Call>
  void with_type(int stride, Call call) const {
    if (stride == 1) return call(count_, MPI_UNSIGNED);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector(count_, 1, stride, MPI_UNSIGNED, &type);
    MPI_Type_commit(&type);
    call(1, type);
    MPI_Type_free(&type);
  }
  unsigned value(const Part& part, int i) const {
    return static_cast<unsigned>(tag_ * 100003 + (&part - parts_.data()) * 50021 + i);
  }
  int source() const { return any_source_ ? MPI_ANY_SOURCE : comm_->index(from_); }

  void make_ready() {
    mode_ = Mode::Ready;
    const int tag = script_.new_tag();
    if (from_ == to_) return;
    if (world_rank == to_) MPI_Send(nullptr, 0, MPI_INT, comm_->index(from_), tag, comm_->handle);
    if (world_rank == from_)
      MPI_Recv(nullptr, 0, MPI_INT, comm_->index(to_), tag, comm_->handle, MPI_STATUS_IGNORE);
  }

  void send(bool blocking) {
    constexpr std::array kBlocking{MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    constexpr std::array kNonblocking{MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    constexpr std::array kPersistent{MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    if (world_rank != from_) return;
    const auto mode = static_cast<std::size_t>(mode_);
    const int peer = comm_->index(to_);
    for (Part& part : parts_) {
      part.sent.resize(count_ * send_stride_ + 1);
      for (int i = 0; i < count_; ++i) part.sent[i * send_stride_] = value(part, i);
      with_type(send_stride_, [&](int count, MPI_Datatype type) {
        if (blocking) {
          kBlocking[mode](part.sent.data(), count, type, peer, tag_, comm_->handle);
          return;
        }
        (persistent_ ? kPersistent : kNonblocking)[mode](part.sent.data(), count, type, peer, tag_,
                                                         comm_->handle, &part.send);
        if (persistent_) MPI_Start(&part.send);
      });
    }
  }

  void post_receives() {
    if (world_rank != to_) return;
    for (Part& part : parts_) {
      part.received.resize(count_ * receive_stride_ + 1);
      with_type(receive_stride_, [&](int count, MPI_Datatype type) {
        (persistent_ ? MPI_Recv_init : MPI_Irecv)(part.received.data(), count, type, source(), tag_,
                                                  comm_->handle, &part.receive);
        if (persistent_) MPI_Start(&part.receive);
      });
    }
  }

  void receive_now() {
    const int way = script_.pick(5);
    if (world_rank != to_) return;
    for (Part& part : parts_) {
      MPI_Message message = probe(way);
      part.received.resize(count_ * receive_stride_ + 1);
      MPI_Status status{};
      with_type(receive_stride_, [&](int count, MPI_Datatype type) {
        if (message == MPI_MESSAGE_NULL) {
          MPI_Recv(part.received.data(), count, type, source(), tag_, comm_->handle, &status);
        } else {
          MPI_Mrecv(part.received.data(), count, type, &message, &status);
        }
      });
      check(part, status);
    }
  }

  MPI_Message probe(int way) const {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    int found = 0;
    if (way == 0) return message;
    if (way == 1) MPI_Probe(source(), tag_, comm_->handle, &status);
    if (way == 2) MPI_Mprobe(source(), tag_, comm_->handle, &message, &status);
    while (way == 3 && found == 0) MPI_Iprobe(source(), tag_, comm_->handle, &found, &status);
    while (way == 4 && found == 0) MPI_Improbe(source(), tag_, comm_->handle, &found, &message, &status);
    CHECK_STATUS(&status, comm_->index(from_), tag_, MPI_UNSIGNED, count_);
    return message;
  }

  void check(const Part& part, const MPI_Status& status) {
    CHECK_STATUS(&status, comm_->index(from_), tag_, MPI_UNSIGNED, count_);
    for (int i = 0; i < count_; ++i) CHECK_EQ(part.received[i * receive_stride_], value(part, i));
    script_.absorb(part.received);
  }

  void finish() {
    for (Part& part : parts_) {
      if (part.receive != MPI_REQUEST_NULL) check(part, complete(&part.receive, receive_way_));
      if (part.send != MPI_REQUEST_NULL) complete(&part.send, send_way_);
      for (MPI_Request* request : {&part.send, &part.receive}) {
        if (*request != MPI_REQUEST_NULL) MPI_Request_free(request);
      }
    }
  }

  Script& script_;
  CommPtr comm_;
  int from_;
  int to_;
  int tag_;
  int count_;
  int send_stride_;
  int receive_stride_;
  std::vector<Part> parts_;
  int send_way_;
  int receive_way_;
  bool any_source_;
  Mode mode_;
  bool persistent_;
};

// A receive that nothing matches, cancelled later.
inline void cancelled_receive(Script& script, const CommPtr& comm) {
  const int tag = script.new_tag();
  const auto request = std::make_shared<MPI_Request>(MPI_REQUEST_NULL);
  if (comm->is_mine()) MPI_Irecv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, tag, comm->handle, request.get());
  script.later(comm, Script::Before::Free, [request] {
    if (*request == MPI_REQUEST_NULL) return;
    MPI_Cancel(request.get());
    const MPI_Status status = complete(request.get(), 0);
    int cancelled = 0;
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled != 0);
  });
}

// Each member of an intracommunicator sends to the next, which takes any tag. Nothing else may be on its way.
inline void shift(Script& script, const CommPtr& comm) {
  script.run_left_before(comm, Script::Before::Free);
  const int tag = script.new_tag();
  if (!comm->is_mine()) return;
  const int size = static_cast<int>(comm->first.size());
  const int own = comm->index(world_rank);
  std::vector<unsigned> values = script.contribution(5);
  MPI_Status status{};
  MPI_Sendrecv_replace(values.data(), 5, MPI_UNSIGNED, (own + 1) % size, tag, (own + size - 1) % size,
                       MPI_ANY_TAG, comm->handle, &status);
  CHECK_EQ(status.MPI_TAG, tag);
  script.absorb(values);
}

// Nobody knows how many messages to expect: synchronous sends and a nonblocking barrier tell when all have
// come.
inline void sparse_exchange(Script& script, const CommPtr& comm) {
  script.run_left_before(comm, Script::Before::NextCollective);
  const int tag = script.new_tag();
  const unsigned payload = script.contribution(1)[0];
  std::vector<MPI_Request> sends;
  int expected = 0;
  for (int count = script.pick(8); count > 0; --count) {
    const int from = script.any_of(comm->first);
    const int to = script.any_of(comm->first);
    if (world_rank == from)
      MPI_Issend(&payload, 1, MPI_UNSIGNED, comm->index(to), tag, comm->handle, &sends.emplace_back());
    if (world_rank == to) ++expected;
  }
  if (!comm->is_mine()) return;
  unsigned sum = 0;
  MPI_Request barrier = MPI_REQUEST_NULL;
  for (int done = 0; done == 0;) {
    int flag = 0;
    MPI_Status status{};
    MPI_Iprobe(MPI_ANY_SOURCE, tag, comm->handle, &flag, &status);
    if (flag != 0) {
      unsigned value = 0;
      MPI_Recv(&value, 1, MPI_UNSIGNED, status.MPI_SOURCE, tag, comm->handle, MPI_STATUS_IGNORE);
      sum += value;
      --expected;
    } else if (barrier != MPI_REQUEST_NULL) {
      MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
    } else {
      MPI_Testall(static_cast<int>(sends.size()), sends.data(), &flag, MPI_STATUSES_IGNORE);
      if (flag != 0) MPI_Ibarrier(comm->handle, &barrier);
    }
  }
  CHECK_EQ(expected, 0);
  script.absorb({&sum, 1});
}
