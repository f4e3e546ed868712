// The runtime's own collectives, on the private copy of the world. All ranks call each of them.
#pragma once

#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "binding/layer.hpp"
#include "control/address.hpp"

namespace runtime {

// MPI's layer, or in a head its own links.
binding::Peers& peers();

// Runs `step`. If it throws on any rank, the lowest of those says why and all of them exit.
void or_stop_job(const std::function<void()>& step);

int highest_of(int value);

void broadcast_bytes(void* data, std::size_t size);
void broadcast(std::string& text);

template <class Plain>
requires std::is_trivially_copyable_v<Plain>
void broadcast(Plain& value) { broadcast_bytes(&value, sizeof value); }

// At the root, the texts that are not empty, in the order of their ranks.
std::vector<std::string> gather(const std::string& text);

// On every rank, the texts of all in that order.
std::vector<std::string> all_gather(const std::string& text);

// Tells this rank's children in the control tree where it listens, and returns where its parent does.
control::Address pass_down_tree(const control::Address& own);

}  // namespace runtime
