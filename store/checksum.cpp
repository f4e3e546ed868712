#include "store/checksum.hpp"

#define XXH_INLINE_ALL
#include <unistd.h>
#include <xxhash.h>

#include <vector>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"
#include "store/checksum_avx2.hpp"
#include "store/outage.hpp"

namespace store {

Digest digest(std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return avx2::digest(bytes.data(), bytes.size());
#endif
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

std::uint64_t checksum(std::span<const std::byte> bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return avx2::checksum(bytes.data(), bytes.size());
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

RunningChecksum::RunningChecksum() {
  static_assert(sizeof(XXH3_state_t) <= sizeof state_ && alignof(XXH3_state_t) <= alignof(RunningChecksum));
  XXH3_64bits_reset(reinterpret_cast<XXH3_state_t*>(state_.data()));
}

void RunningChecksum::add(std::string_view bytes) {
  XXH3_64bits_update(reinterpret_cast<XXH3_state_t*>(state_.data()), bytes.data(), bytes.size());
}

std::uint64_t RunningChecksum::value() const {
  return XXH3_64bits_digest(reinterpret_cast<const XXH3_state_t*>(state_.data()));
}

std::uint64_t random_id() {
  std::uint64_t id = 0;
  if (::getentropy(&id, sizeof id) != 0) base::fail_errno("cannot get random bytes");
  return id | 1U;
}

std::uint64_t checksum_file(int fd, const std::string& path, int copy_to) {
  RunningChecksum sum;
  std::vector<char> buffer(std::size_t{64} << 10);
  for (off_t offset = 0;;) {
    const ssize_t got = ::pread(fd, buffer.data(), buffer.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_to_read(path);
    if (got == 0) return sum.value();
    const auto size = static_cast<std::size_t>(got);
    sum.add({buffer.data(), size});
    if (copy_to >= 0 && !base::write_all(copy_to, buffer.data(), size)) {
      base::fail_errno("cannot write a copy of {}", path);
    }
    offset += got;
  }
}

}  // namespace store
