#include "files/hooks/stdio_writes.hpp"

#include <cstdio>

#include "files/hooks/hooks.hpp"
#include "files/standard_streams.hpp"
#include "platform/glibc/streams.hpp"

namespace files {
namespace {

// stdio calls the two functions below with no argument of ours.
constinit platform::glibc::StreamTransfers libc_transfers;

ssize_t write_stream(FILE* stream, const void* data, ssize_t size) {
  const int fd = platform::glibc::descriptor_of(stream);
  if (watch_of(fd) == nullptr) {
    Printing printing(fd, data, static_cast<std::size_t>(size), Printing::From::Buffer);
    return printing.done(libc_transfers.write(stream, data, size));
  }
  Writing writing(fd, kAtPosition, static_cast<std::uint64_t>(size), data, Pause::Never);
  return writing.done(libc_transfers.write(stream, data, size));
}

ssize_t read_stream(FILE* stream, void* data, ssize_t size) {
  Reading reading(platform::glibc::descriptor_of(stream), Pause::Never);
  return reading.was_interrupted() ? -1 : reading.done(libc_transfers.read(stream, data, size), data);
}

}  // namespace

bool watch_stdio_writes() {
  static const bool replaced = [] {
    libc_transfers = platform::glibc::own_stream_transfers();
    return platform::glibc::replace_stream_transfers({write_stream, read_stream});
  }();
  return replaced;
}

}  // namespace files
