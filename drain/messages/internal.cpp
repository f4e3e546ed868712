#include "drain/messages/internal.hpp"

#include <array>
#include <unordered_set>

#include "drain/messages/buffered.hpp"

namespace drain {
namespace {

constexpr int kFirstFreeTag = 1024;
// Every transport of both MPIs allows tags up to 2^19 - 1.
constexpr int kTagsPerUse = ((1 << 19) - kFirstFreeTag) / 2;

class TagPool {
 public:
  // Goes round the whole range before it repeats, so a tag is not reused while its last message may be about.
  int take(InternalTag::Use use) {
    const int index = static_cast<int>(use);
    for (int tried = 0; tried < kTagsPerUse; ++tried) {
      turns_[index] = (turns_[index] + 1) % kTagsPerUse;
      const int tag = kFirstFreeTag + index * kTagsPerUse + turns_[index];
      if (in_use_.insert(tag).second) return tag;
    }
    base::fail("more than {} synchronous or partitioned sends are open at once", kTagsPerUse);
  }

  void give_back(int tag) { in_use_.erase(tag); }

 private:
  std::unordered_set<int> in_use_;
  std::array<int, 2> turns_{};
};

// Interposer state.
TagPool& tag_pool() { return base::immortal<TagPool>(); }

}  // namespace

InternalTag::InternalTag(Use use) : value_(tag_pool().take(use)) {}

InternalTag::~InternalTag() { tag_pool().give_back(value_); }

void send_copy(const Data& data, Peer to, Comm& comm) { detach(start_copied_send(data, to, comm)); }

std::optional<int> take_internal(int tag, const Data& content) {
  MPI_Status status = empty_status();
  if (!probe({MPI_ANY_SOURCE, tag}, Comm::internal(), &status)) return std::nullopt;
  const Ref<Request> request = start_receive(content, {status.MPI_SOURCE, tag}, Comm::internal());
  while (!request->test()) {
  }
  check(request->error);
  return status.MPI_SOURCE;
}

}  // namespace drain
