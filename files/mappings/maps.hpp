// The application's shared mappings.
//
// They are not copy-on-write and their writes cannot be watched. So what they can write to is copied at the
// cut and written back at a restart. A mapping that is neither MPI's nor of a kind that is carried refuses
// the checkpoint.
#pragma once

#include <cstdint>

#include "files/descriptors/nameless.hpp"
#include "files/saved.hpp"
#include "files/state.hpp"

namespace files {

// After the descriptors. Both throw base::Error.
std::vector<std::string> list_mapped_contents(const State& state);  // for Holdings::contents
void save_mappings(const State& state, Saved& saved);
void restore_mappings(State& state, const Saved& saved, NamelessFiles& nameless);

}  // namespace files
