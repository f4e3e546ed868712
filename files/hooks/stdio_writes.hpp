// Makes stdio's writes pass through the journal.
//
// fwrite, fprintf and their kin reach the kernel inside libc, where no interposer sees them. So the function
// that empties a stream's buffer is replaced (platform/glibc/streams.hpp). That shows each write, with its
// descriptor, at no cost to the calls that only fill a buffer.
#pragma once

namespace files {

// Does its work once. Returns false if the tables are not as expected.
bool watch_stdio_writes();

}  // namespace files
