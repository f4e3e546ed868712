// Internal messages: those that the layer sends between ranks for itself. They travel on Comm::internal(), so
// they are counted, drained and restored like the application's.
#pragma once

#include <optional>
#include <type_traits>

#include "drain/messages/point_to_point.hpp"
#include "drain/messages/probe.hpp"

namespace drain {

// How the tags are shared out.
inline constexpr int kNoticeTag = 0;
inline constexpr int kPartitionOfferTag = 1;
inline constexpr int kLeaderTag = 2;  // between the leaders of MPI_Intercomm_create

// A tag that this rank has to itself until the object goes away. Each use has a range of its own, since a
// receipt's tag is chosen by its receiver and a partition's by its sender.
class InternalTag {
 public:
  enum class Use { Receipt, Partition };

  explicit InternalTag(Use use);
  InternalTag(const InternalTag&) = delete;
  InternalTag& operator=(const InternalTag&) = delete;
  ~InternalTag();

  int value() const { return value_; }

 private:
  int value_;
};

// Sends a copy, and does not wait.
void send_copy(const Data& data, Peer to, Comm& comm);

template <class Content>
void send_internal(const Content& content, Peer to) {
  static_assert(std::is_trivially_copyable_v<Content>);
  send_copy(data_of(&content, sizeof content, MPI_BYTE), to, Comm::internal());
}

// Returns the sender's world rank, or nothing if no message with this tag is here. Has no safe point.
std::optional<int> take_internal(int tag, const Data& content);

}  // namespace drain
