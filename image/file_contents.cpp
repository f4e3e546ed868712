#include "image/file_contents.hpp"

#include <fcntl.h>

#include <algorithm>
#include <vector>

#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace image {
namespace {

constexpr std::uint64_t kSummedBlock = std::uint64_t{256} << 10;
constexpr std::uint64_t kSampledBlocks = 256;

}  // namespace

bool is_system_file(std::string_view path) {
  return path.starts_with("/usr/") || path.starts_with("/lib") || path.starts_with("/etc/");
}

base::ScopedFd open_to_read(const std::string& path) {
  return base::ScopedFd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

std::uint64_t sum_of_start(int fd, std::uint64_t size) {
  const std::uint64_t step =
      size <= kLargestWhollySummed ? kSummedBlock : (size - kSummedBlock) / kSampledBlocks;
  std::vector<std::byte> block;
  std::vector<std::uint64_t> sums;
  for (std::uint64_t offset = 0; offset < size; offset += step) {
    block.resize(std::min(kSummedBlock, size - offset));
    if (!store::read_at(fd, block, offset)) return 0;
    sums.push_back(store::checksum(block));
  }
  return std::max<std::uint64_t>(store::checksum(std::as_bytes(std::span(sums))), 1);
}

}  // namespace image
