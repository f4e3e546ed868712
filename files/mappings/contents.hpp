// Copies of files and of shared memory, which go into the image. Holes and pages of zeros are left out.
//
// Reading a hole of shared memory would fill it, so only the pages that exist are read.
// Everything here throws base::Error, also if a copy does not fit into CKPT_FILES_LIMIT. `what` is for
// messages.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "files/owners/areas.hpp"
#include "files/saved.hpp"
#include "journal/set_aside.hpp"

namespace files {

struct State;

// These three leave the offsets and the locks of the application's descriptors as they are.
Contents copy_open_file(const State& state, Saved& saved, int fd, const base::Status& status,
                        const std::string& what);
// What `area` maps of the file with this name.
Contents copy_named(const State& state, Saved& saved, const Area& area, const base::Status& status);
// What `area` maps of memory, or of a file that cannot be opened.
Contents copy_unnamed(const State& state, Saved& saved, const Area& area, const std::string& what);

// `start` stands for offset 0.
void fill_memory(void* start, std::span<const Piece> pieces);
void fill_file(int fd, const Contents& contents, const std::string& path);  // never shortens it

// Makes the file hold `contents` from `offset` on, and sets aside what it held instead.
void write_back(int fd, const std::string& path, std::uint64_t offset, const Contents& contents,
                journal::SetAside& aside);

}  // namespace files
