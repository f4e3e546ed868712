#include "drain/notes.hpp"

#include <array>
#include <unordered_set>

#include "drain/buffered.hpp"

namespace drain {
namespace {

constexpr int kFirstFreeTag = 1024;
// Every transport of both MPIs allows tags up to 2^19 - 1.
constexpr int kTagsPerUse = ((1 << 19) - kFirstFreeTag) / 2;

auto& tags_in_use() { return base::immortal<std::unordered_set<int>, NoteTag>(); }

// Goes round the whole range before it repeats, so a tag is not reused while its last message may be about.
int next_tag(NoteTag::Use use) {
  static constinit std::array<int, 2> turns{};
  const int index = static_cast<int>(use);
  for (int tried = 0; tried < kTagsPerUse; ++tried) {
    turns[index] = (turns[index] + 1) % kTagsPerUse;
    const int tag = kFirstFreeTag + index * kTagsPerUse + turns[index];
    if (tags_in_use().insert(tag).second) return tag;
  }
  base::fail("more than {} synchronous or partitioned sends are open at once", kTagsPerUse);
}

}  // namespace

NoteTag::NoteTag(Use use) : value_(next_tag(use)) {}

NoteTag::~NoteTag() { tags_in_use().erase(value_); }

void send_copy(const Data& data, Peer to, Comm& comm) { detach(start_copied_send(data, to, comm)); }

std::optional<int> take_note(int tag, const Data& note) {
  MPI_Status status = empty_status();
  if (!probe({MPI_ANY_SOURCE, tag}, Comm::notes(), &status)) return std::nullopt;
  const Ref<Request> request = start_receive(note, {status.MPI_SOURCE, tag}, Comm::notes());
  while (!request->test()) {
  }
  check(request->error);
  return status.MPI_SOURCE;
}

}  // namespace drain
