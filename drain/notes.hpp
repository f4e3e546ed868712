// The layer's own messages between ranks. They travel on Comm::notes(), so they are counted, drained and
// restored like the application's.
#pragma once

#include <optional>
#include <type_traits>

#include "drain/point_to_point.hpp"
#include "drain/probe.hpp"

namespace drain {

// How the tags are shared out.
inline constexpr int kNoticeTag = 0;
inline constexpr int kPartitionOfferTag = 1;
inline constexpr int kLeaderTag = 2;  // between the leaders of MPI_Intercomm_create

// A tag that this rank has to itself until the object goes away. Each use has a range of its own, since a
// receipt's tag is chosen by its receiver and a partition's by its sender.
class NoteTag {
 public:
  enum class Use { Receipt, Partition };

  explicit NoteTag(Use use);
  NoteTag(const NoteTag&) = delete;
  NoteTag& operator=(const NoteTag&) = delete;
  ~NoteTag();

  int value() const { return value_; }

 private:
  int value_;
};

// Sends a copy, and does not wait.
void send_copy(const Data& data, Peer to, Comm& comm);

template <class Note>
void send_note(const Note& note, Peer to) {
  static_assert(std::is_trivially_copyable_v<Note>);
  send_copy(data_of(&note, sizeof note, MPI_BYTE), to, Comm::notes());
}

// Returns the sender's world rank, or nothing if no note with this tag is here. Has no safe point.
std::optional<int> take_note(int tag, const Data& note);

}  // namespace drain
