// The application's shared mappings.
//
// They are not copy-on-write and their writes cannot be watched. So what they can write to is copied at the
// cut and written back at a restart.
#pragma once

#include <cstdint>

#include "process/files/nameless.hpp"
#include "process/files/saved.hpp"
#include "process/files/state.hpp"

namespace process::files {

// Replaces whatever was known about [start, origin.end).
void set_origin(State& state, std::uintptr_t start, const MappingOrigin& origin);
const MappingOrigin* origin_at(const State& state, std::uintptr_t address);

// Records what the mapping at `address` can overwrite.
void record_mapped(Journal& journal, std::uintptr_t address);

// After the descriptors. Throws base::Error.
void save_mappings(const State& state, Saved& saved);
void restore_mappings(State& state, const Saved& saved, NamelessFiles& nameless);

// As for mprotect.
int protection_at(std::uintptr_t address);

}  // namespace process::files
