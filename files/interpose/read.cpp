// libc's ways of reading a stream. stdio's are in stdio_writes.cpp.
#include <sys/uio.h>
#include <unistd.h>

#include "files/descriptors/watches.hpp"
#include "files/standard_streams.hpp"
#include "process/interpose/interpose.hpp"
#include "process/interpose/undisturbed.hpp"

using files::Reading;

CKPT_EXPORT ssize_t read(int fd, void* data, size_t size) {
  Reading reading(size > 0 ? fd : -1);
  if (reading.was_interrupted()) return -1;
  while (true) {
    const ssize_t got =
        reading.done(process::undisturbed([=] { return CKPT_NEXT(read)(fd, data, size); }), data);
    if (const std::optional<ssize_t> events = files::with_held_events(fd, data, got, size)) return *events;
  }
}

CKPT_EXPORT ssize_t readv(int fd, const iovec* parts, int count) {
  Reading reading(fd);
  if (reading.was_interrupted()) return -1;
  return reading.done(process::undisturbed([=] { return CKPT_NEXT(readv)(fd, parts, count); }), parts, count);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): what _FORTIFY_SOURCE calls
CKPT_EXPORT ssize_t __read_chk(int fd, void* data, size_t size, size_t room) {
  return size <= room ? ::read(fd, data, size) : CKPT_NEXT(__read_chk)(fd, data, size, room);
}
