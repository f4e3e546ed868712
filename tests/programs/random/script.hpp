// What the events of a random program share. Every rank draws the same numbers and so walks the same list of
// events, making the calls that are its own. No call waits for one that is later in that list, so the program
// is correct even if every collective synchronises and no send is buffered.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "mpitest.h"

struct Comm {
  MPI_Comm handle = MPI_COMM_NULL;  // null on ranks that are not members
  std::vector<int> first;           // world ranks, in order
  std::vector<int> second;          // the other group of an intercommunicator

  bool is_inter() const { return !second.empty(); }
  bool is_mine() const { return handle != MPI_COMM_NULL; }
  bool in_first(int rank) const { return std::ranges::count(first, rank) > 0; }
  // The number of a world rank within its own group.
  int index(int rank) const {
    const std::vector<int>& group = in_first(rank) ? first : second;
    return static_cast<int>(std::ranges::find(group, rank) - group.begin());
  }
};
using CommPtr = std::shared_ptr<Comm>;

class Script {
 public:
  // What a step that is left for later must come before, on its communicator.
  enum class Before { Nothing, Free, NextCollective };

  explicit Script(std::uint64_t seed) : random_(seed) {}

  int pick(std::size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(std::size_t count) { return pick(count) == 0; }
  template <class Item>
  Item any_of(const std::vector<Item>& items) {
    return items[pick(items.size())];
  }
  // No two messages that are open together have the same.
  int new_tag() { return next_tag_ = next_tag_ % 30000 + 1; }

  void later(CommPtr comm, Before before, std::function<void()> step) {
    left_.push_back({std::move(comm), before, std::move(step)});
  }
  void run_one_left() {
    if (!left_.empty()) run(left_.begin() + pick(left_.size()));
  }
  void run_all_left() {
    while (!left_.empty()) run_one_left();
  }
  void run_left_before(const CommPtr& comm, Before what) {
    for (auto found = left_.end(); (found = find_left(comm, what)) != left_.end();) run(found);
  }

  void absorb(std::span<const unsigned> values) {
    for (const unsigned value : values) digest_ = (digest_ ^ value) * 0x100000001b3;
  }
  std::uint64_t digest() const { return digest_; }
  // Data that depends on all that this rank has received.
  std::vector<unsigned> contribution(std::size_t count) const {
    std::vector<unsigned> values(count);
    for (std::size_t i = 0; i < count; ++i)
      values[i] = static_cast<unsigned>((digest_ >> 16) + i * 31 + world_rank);
    return values;
  }

 private:
  struct Left {
    CommPtr comm;
    Before before;
    std::function<void()> step;
  };

  std::vector<Left>::iterator find_left(const CommPtr& comm, Before what) {
    return std::ranges::find_if(left_,
                                [&](const Left& left) { return left.comm == comm && left.before >= what; });
  }
  void run(std::vector<Left>::iterator left) {
    const std::function<void()> step = std::move(left->step);
    left_.erase(left);
    step();
  }

  std::mt19937_64 random_;
  std::vector<Left> left_;
  int next_tag_ = 0;
  std::uint64_t digest_ = 1;
};

inline constexpr int kWaysToComplete = 6;

inline MPI_Status complete(MPI_Request* request, int way) {
  MPI_Status status{};
  int done = 0;
  int index = 0;
  switch (way) {
    case 0:
      MPI_Wait(request, &status);
      break;
    case 1:
      MPI_Waitall(1, request, &status);
      break;
    case 2:
      MPI_Waitany(1, request, &index, &status);
      break;
    case 3:
      MPI_Waitsome(1, request, &done, &index, &status);
      break;
    case 4:
      while (done == 0) MPI_Test(request, &done, &status);
      break;
    default:
      while (done == 0) MPI_Testall(1, request, &done, &status);
  }
  return status;
}
