// The drained messages of one communicator, matched by MPI's rules. Knows nothing of MPI.
//
// Every message is on four lists, one for each way to ask for it: by source and tag, by source, by tag, and
// by neither. Each list is in the order of arrival, so the first on the right list is the match, in constant
// time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>

namespace drain {

template <class Content>
class Inbox {
 public:
  static constexpr int kAny = -1;

  Inbox() = default;
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() {
    while (!empty()) take(kAny, kAny);
  }

  bool empty() const { return lists_.empty(); }

  void push(int source, int tag, std::unique_ptr<Content> content) {
    Node* const node = new Node{std::move(content), source, tag};
    for (std::size_t way = 0; way < kWays; ++way) {
      List& list = lists_[key_of(*node, way)];
      node->previous[way] = list.last;
      (list.last != nullptr ? list.last->next[way] : list.first) = node;
      list.last = node;
    }
  }

  // What a receive would get, or null.
  Content* peek(int source, int tag) const {
    const List* list = list_of(source, tag);
    return list != nullptr ? list->first->content.get() : nullptr;
  }

  std::unique_ptr<Content> take(int source, int tag) {
    const List* match = list_of(source, tag);
    if (match == nullptr) return nullptr;
    const std::unique_ptr<Node> node(match->first);
    for (std::size_t way = 0; way < kWays; ++way) {
      const auto entry = lists_.find(key_of(*node, way));
      List& list = entry->second;
      (node->previous[way] != nullptr ? node->previous[way]->next[way] : list.first) = node->next[way];
      (node->next[way] != nullptr ? node->next[way]->previous[way] : list.last) = node->previous[way];
      if (list.first == nullptr) lists_.erase(entry);
    }
    return std::move(node->content);
  }

  // Calls `visit` with each message of this source and tag, newest first, while it returns true.
  template <class Visit>
  void walk_back(int source, int tag, Visit visit) const {
    const List* list = list_of(source, tag);
    Node* node = list != nullptr ? list->last : nullptr;
    while (node != nullptr && visit(*node->content)) node = node->previous[0];
  }

 private:
  // Bit 0: any source. Bit 1: any tag.
  static constexpr std::size_t kWays = 4;

  struct Node {
    std::unique_ptr<Content> content;
    int source;
    int tag;
    std::array<Node*, kWays> next{};
    std::array<Node*, kWays> previous{};
  };
  struct List {
    Node* first = nullptr;
    Node* last = nullptr;
  };

  static std::uint64_t key(int source, int tag) {
    return std::uint64_t{static_cast<std::uint32_t>(source)} << 32 | static_cast<std::uint32_t>(tag);
  }
  static std::uint64_t key_of(const Node& node, std::size_t way) {
    return key((way & 1) != 0 ? kAny : node.source, (way & 2) != 0 ? kAny : node.tag);
  }
  const List* list_of(int source, int tag) const {
    const auto found = lists_.find(key(source, tag));
    return found != lists_.end() ? &found->second : nullptr;
  }

  std::unordered_map<std::uint64_t, List> lists_;
};

}  // namespace drain
