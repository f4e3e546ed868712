#include "drain/messages/buffered.hpp"

#include <map>

#include "drain/messages/bytes.hpp"
#include "drain/messages/point_to_point.hpp"

namespace drain {
namespace {

// Interposer state: the buffers that the application has attached.
auto& attached() { return base::immortal<std::map<const void*, AttachedBuffer>>(); }

class CopiedSend : public Operation {
 public:
  explicit CopiedSend(const Data& data) : bytes(data) {}

  const Bytes bytes;
  bool buffered = false;
};

class Flush final : public Operation {
 public:
  Flush() {
    Request::for_each([&](Request& request) {
      const auto* send = dynamic_cast<const CopiedSend*>(request.operation.get());
      if (send != nullptr && send->buffered) sends_.emplace_back(&request);
    });
  }

  void advance(Request& request) override {
    while (!sends_.empty() && sends_.back()->test()) sends_.pop_back();
    if (sends_.empty()) request.finish(empty_status(), MPI_SUCCESS);
  }

 private:
  std::vector<Ref<Request>> sends_;
};

bool has_room(const AttachedBuffer& buffer, MPI_Count size) {
#ifdef MPI_BUFFER_AUTOMATIC
  if (buffer.memory == MPI_BUFFER_AUTOMATIC) return true;
#endif
  return size <= buffer.size;
}

}  // namespace

Ref<Request> start_copied_send(const Data& data, Peer to, Comm& comm) {
  auto copy = std::make_unique<CopiedSend>(data);
  const Packed packed(copy->bytes);
  Ref<Request> request = start_send({copy->bytes.memory(), packed.count, packed.type}, to, comm);
  request->state = Request::State::Pending;
  request->operation = std::move(copy);
  return request;
}

void attach_buffer(const void* owner, AttachedBuffer buffer) {
  if (buffer.size < 0) fail(MPI_ERR_ARG);
  if (!attached().emplace(owner, buffer).second) fail(MPI_ERR_BUFFER);
}

AttachedBuffer detach_buffer(const void* owner) {
  await(flush_buffered_sends());
  const auto entry = attached().extract(owner);
  return entry ? entry.mapped() : AttachedBuffer{};
}

void drop_buffer(const void* owner) { attached().erase(owner); }

void send_buffered(const Data& data, Peer to, Comm& comm) {
  if (to.rank == MPI_PROC_NULL) return;
  const MPI_Count size = packed_size(data);
  if (std::ranges::none_of(attached(), [&](const auto& entry) { return has_room(entry.second, size); })) {
    fail(MPI_ERR_BUFFER);
  }
  Ref<Request> request = start_copied_send(data, to, comm);
  static_cast<CopiedSend&>(*request->operation).buffered = true;
  detach(std::move(request));
}

Ref<Request> flush_buffered_sends() { return Request::driven_by(std::make_unique<Flush>(), nullptr); }

}  // namespace drain
