// x86-64 only.
#include "criu_bridge/driver/cpu.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/scoped_fd.hpp"
#include "base/values.hpp"

namespace criu_bridge {
namespace {

// How the names of instruction sets that programs use begin. The other flags concern the kernel.
constexpr std::array<std::string_view, 29> kInstructionSets{
    "abm", "adx",    "aes",   "amx",    "avx",    "bmi",     "clflushopt", "clwb",   "cx16",   "f16c",
    "fma", "gfni",   "movbe", "movdir", "pclmul", "pni",     "popcnt",     "rdrand", "rdseed", "rdtscp",
    "rtm", "sha_ni", "sse",   "ssse3",  "vaes",   "vpclmul", "xop",        "xsavec", "apx"};
constexpr std::array<std::string_view, 2> kWiderRegisters{"avx", "avx512f"};

std::vector<std::string_view> words_of(std::string_view text) { return base::split_list(text, " "); }

template <class Words>
bool has(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

std::string cpu_features() {
  // The first processor is enough, and the whole file is slow to read on a large host.
  std::string info(8192, '\0');
  const base::ScopedFd file(::open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC));
  info.resize(
      static_cast<std::size_t>(std::max<ssize_t>(0, base::read_full(file.get(), info.data(), info.size()))));
  const std::size_t start = info.find("\nflags");
  if (start == std::string::npos) return "";
  const std::string_view line = std::string_view(info).substr(start + 1);
  std::string features;
  for (const std::string_view flag : words_of(line.substr(0, line.find('\n')))) {
    if (std::ranges::any_of(kInstructionSets, [&](std::string_view set) { return flag.starts_with(set); })) {
      features.append(flag).push_back(' ');
    }
  }
  return features;
}

std::string cpu_mismatch(std::string_view saved, std::string_view here) {
  const std::vector<std::string_view> old_features = words_of(saved);
  const std::vector<std::string_view> new_features = words_of(here);
  std::string lacking;
  for (const std::string_view feature : old_features) {
    if (!has(new_features, feature)) lacking.append(lacking.empty() ? "lacks " : ", ").append(feature);
  }
  if (!lacking.empty()) return lacking + ", which the job's libraries may be using";
  for (const std::string_view feature : kWiderRegisters) {
    if (has(new_features, feature) && !has(old_features, feature)) {
      return "has wider vector registers (" + std::string(feature) + ") than the job's libc has room for";
    }
  }
  return "";
}

}  // namespace criu_bridge
