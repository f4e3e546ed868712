// The insides of glibc's FILE.
//
// fwrite, fread and their kin reach the kernel inside libc, where no interposer sees them. But every stream
// on a descriptor does so through two slots of a table of functions, which glibc exports along with the
// functions in those slots.
#pragma once

#include <sys/types.h>

#include <cstdio>

namespace platform::glibc {

inline int descriptor_of(const FILE* stream) { return stream->_fileno; }

// By flockfile, or by a function of stdio's that is under way. Async-signal-safe.
bool is_locked_by_this_thread(const FILE* stream);

// What empties and fills a stream's buffer.
struct StreamTransfers {
  ssize_t (*write)(FILE* stream, const void* data, ssize_t size) = nullptr;
  ssize_t (*read)(FILE* stream, void* data, ssize_t size) = nullptr;
};

// glibc's own, whatever the tables hold now. Null if they are not exported.
StreamTransfers own_stream_transfers();

// For every stream on a descriptor. Returns false if the tables are not as expected, or cannot be written.
bool replace_stream_transfers(const StreamTransfers& ours);

// Whether streams use those tables, and the two slots are where they are expected.
bool has_expected_stream_tables();

}  // namespace platform::glibc
