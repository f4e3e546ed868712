// Reads values as people type them: in any case, and with stray spaces. The locale plays no part. Each parser
// throws Error, saying what it expects; the caller adds where the value came from.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.hpp"

namespace base {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// The trimmed items between any of `separators`, without the empty ones.
std::vector<std::string_view> split_list(std::string_view text, std::string_view separators);

inline constexpr Seconds kLongestDuration{100.0 * 365 * 24 * 3600};

// 90, 90s, 0.5s, 250ms, 15m, 1h30m, 2 days, and Slurm's M:S, H:M:S, D-H, D-H:M and D-H:M:S.
Seconds parse_duration(std::string_view text);

// usr1, SIGUSR1, 10 or RTMIN+3, separated by commas or spaces; or "none". Only signals that can be spared.
std::vector<int> parse_signals(std::string_view text);
// Such as SIGUSR2.
std::string signal_name(int signal);

// 4096, 512K, 100MB, 1.5GiB. All are powers of 1024.
std::uint64_t parse_size(std::string_view text);

int parse_count(std::string_view text, int least, int most);

}  // namespace base
