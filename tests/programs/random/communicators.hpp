// The live communicators of a random program, and the events that make and free them.
#pragma once

#include <numeric>

#include "messages.hpp"
#include "script.hpp"

class Communicators {
 public:
  explicit Communicators(Script& script) : script_(script), live_{std::make_shared<Comm>()} {
    live_[0]->handle = MPI_COMM_WORLD;
    live_[0]->first.resize(world_size);
    std::iota(live_[0]->first.begin(), live_[0]->first.end(), 0);
  }

  CommPtr any() { return script_.any_of(live_); }
  CommPtr any_intra() {
    const CommPtr comm = any();
    return comm->is_inter() ? live_[0] : comm;
  }

  void make() {
    if (live_.size() >= kMostLive) return free();
    const CommPtr parent = any();
    script_.run_left_before(parent, Script::Before::NextCollective);
    const int way = script_.pick(6);
    if (way == 0) return duplicate(parent);
    if (parent->is_inter()) return merge(*parent);
    if (way == 1) return duplicate_later(parent);
    if (way == 2 && parent->first.size() > 1) return join_halves(*parent);
    live_.push_back(subset(*parent, way));
  }

  void free() {
    const CommPtr comm = any();
    if (comm == live_[0]) return;
    // Open MPI 4.1 corrupts its heap if an intercommunicator is freed with messages open.
    script_.run_left_before(comm, comm->is_inter() ? Script::Before::Nothing : Script::Before::Free);
    if (comm->is_mine()) MPI_Comm_free(&comm->handle);
    std::erase(live_, comm);
  }

 private:
  static constexpr std::size_t kMostLive = 8;

  std::vector<int> shuffled(std::vector<int> ranks) {
    for (std::size_t left = ranks.size(); left > 1; --left)
      std::swap(ranks[left - 1], ranks[script_.pick(left)]);
    return ranks;
  }

  void duplicate(const CommPtr& parent) {
    live_.push_back(std::make_shared<Comm>(*parent));
    if (parent->is_mine()) MPI_Comm_dup(parent->handle, &live_.back()->handle);
  }

  // Only messages come between the call and its completion: Open MPI 4.1 mixes its own steps up with
  // collectives.
  void duplicate_later(const CommPtr& parent) {
    script_.run_left_before(live_[0], Script::Before::Free);
    const auto comm = std::make_shared<Comm>(*parent);
    MPI_Request request = MPI_REQUEST_NULL;
    if (parent->is_mine()) MPI_Comm_idup(parent->handle, &comm->handle, &request);
    shift(script_, live_[0]);
    const int way = script_.pick(kWaysToComplete);
    if (parent->is_mine()) complete(&request, way);
    live_.push_back(comm);
  }

  void merge(const Comm& parent) {
    Comm& comm = *live_.emplace_back(std::make_shared<Comm>(Comm{MPI_COMM_NULL, parent.first, {}}));
    comm.first.insert(comm.first.end(), parent.second.begin(), parent.second.end());
    if (parent.is_mine())
      MPI_Intercomm_merge(parent.handle, parent.in_first(world_rank) ? 0 : 1, &comm.handle);
  }

  void join_halves(const Comm& parent) {
    const std::vector<int> ranks = shuffled(parent.first);
    const auto middle = ranks.begin() + 1 + script_.pick(ranks.size() - 1);
    Comm& comm = *live_.emplace_back(
        std::make_shared<Comm>(Comm{MPI_COMM_NULL, {ranks.begin(), middle}, {middle, ranks.end()}}));
    const int tag = script_.new_tag();
    if (!parent.is_mine()) return;
    const bool in_first = comm.in_first(world_rank);
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(parent.handle, in_first ? 0 : 1, comm.index(world_rank), &half);
    MPI_Intercomm_create(half, 0, parent.handle, parent.index((in_first ? comm.second : comm.first)[0]), tag,
                         &comm.handle);
    MPI_Comm_free(&half);
  }

  CommPtr subset(const Comm& parent, int way) {
    auto comm = std::make_shared<Comm>(Comm{MPI_COMM_NULL, shuffled(parent.first), {}});
    comm->first.resize(parent.first.size() - script_.pick(parent.first.size()) / 2);
    const int tag = 30001 + script_.pick(2);
    if (!parent.is_mine()) return comm;
    const bool included = comm->in_first(world_rank);
    std::vector<int> indices;
    for (const int rank : comm->first) indices.push_back(parent.index(rank));
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    MPI_Comm_group(parent.handle, &all);
    MPI_Group_incl(all, static_cast<int>(indices.size()), indices.data(), &some);
    if (way == 3) {
      MPI_Comm_create(parent.handle, some, &comm->handle);
    } else if (way == 4) {
      if (included) MPI_Comm_create_group(parent.handle, some, tag, &comm->handle);
    } else {
      MPI_Comm_split(parent.handle, included ? 0 : MPI_UNDEFINED, included ? comm->index(world_rank) : 0,
                     &comm->handle);
    }
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return comm;
  }

  Script& script_;
  std::vector<CommPtr> live_;
};
