// Checksums of the job's files, which tell one that has changed from one that was only touched or copied.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/scoped_fd.hpp"

namespace image {

// Of a longer file only samples are read, so equal checksums prove little.
inline constexpr std::uint64_t kLargestWhollySummed = std::uint64_t{1} << 30;

bool is_system_file(std::string_view path);

base::ScopedFd open_to_read(const std::string& path);

// Of the first `size` bytes. 0 if they cannot be read.
std::uint64_t sum_of_start(int fd, std::uint64_t size);

}  // namespace image
