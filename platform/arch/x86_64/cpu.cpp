#include "platform/cpu.hpp"

#include <cpuid.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <vector>

#include "base/scoped_fd.hpp"
#include "base/values.hpp"

namespace arch {
namespace {

// How the names of instruction sets that programs use begin. The other flags concern the kernel.
constexpr std::array<std::string_view, 29> kInstructionSets{
    "abm", "adx",    "aes",   "amx",    "avx",    "bmi",     "clflushopt", "clwb",   "cx16",   "f16c",
    "fma", "gfni",   "movbe", "movdir", "pclmul", "pni",     "popcnt",     "rdrand", "rdseed", "rdtscp",
    "rtm", "sha_ni", "sse",   "ssse3",  "vaes",   "vpclmul", "xop",        "xsavec", "apx"};
constexpr std::array<std::string_view, 2> kWiderRegisters{"avx", "avx512f"};

// The parts of a signal frame that hold AVX's and AVX-512's registers, the protection keys, AMX's
// configuration and APX's registers.
constexpr std::array<unsigned, 7> kFrameParts{2, 5, 6, 7, 9, 17, 19};
constexpr unsigned kFirstMovablePart = 2;
constexpr unsigned kTilePart = 18;  // in a frame only on request, and then at the same place everywhere
constexpr std::string_view kFramePart = "frame-part-";
constexpr std::string_view kFrameSize = "frame-size-";

std::string signal_frame_layout() {
  unsigned size = 0;
  unsigned offset = 0;
  unsigned features = 0;
  unsigned unused = 0;
  __cpuid(1, unused, unused, features, unused);
  if ((features & bit_OSXSAVE) == 0) return "";
  unsigned enabled = 0;
  asm("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
  std::string layout;
  unsigned end = 0;
  for (unsigned part = kFirstMovablePart; part < std::numeric_limits<unsigned>::digits; ++part) {
    if ((enabled >> part & 1) == 0 || part == kTilePart) continue;
    __cpuid_count(0xd, part, size, offset, unused, unused);
    end = std::max(end, offset + size);
    if (std::ranges::count(kFrameParts, part) != 0)
      layout += fmt::format("{}{}-at-{} ", kFramePart, part, offset);
  }
  return fmt::format("{}{}{} ", layout, kFrameSize, end);
}

std::vector<std::string_view> words_of(std::string_view text) { return base::split_list(text, " "); }

template <class Words>
bool has(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

unsigned frame_size_in(std::string_view features) {
  unsigned size = 0;
  if (const std::size_t at = features.find(kFrameSize); at != std::string_view::npos)
    std::from_chars(features.data() + at + kFrameSize.size(), features.data() + features.size(), size);
  return size;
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
  return features + signal_frame_layout();
}

std::string cpu_mismatch(std::string_view saved, std::string_view here) {
  const std::vector<std::string_view> old_features = words_of(saved);
  const std::vector<std::string_view> new_features = words_of(here);
  std::string lacking;
  // Of a frame that is larger than its own, the kernel restores only the lowest 128 bits of each register.
  bool frames_differ = frame_size_in(saved) > frame_size_in(here);
  for (const std::string_view feature : old_features) {
    if (has(new_features, feature) || feature.starts_with(kFrameSize)) continue;
    if (feature.starts_with(kFramePart)) {
      frames_differ = true;
    } else {
      lacking.append(lacking.empty() ? "lacks " : ", ").append(feature);
    }
  }
  if (!lacking.empty()) return lacking + ", which the job's libraries may be using";
  if (frames_differ)
    return "saves its registers in another layout, so the job's threads would lose their values";
  for (const std::string_view feature : kWiderRegisters) {
    if (has(new_features, feature) && !has(old_features, feature)) {
      return "has wider vector registers (" + std::string(feature) + ") than the job's libc has room for";
    }
  }
  return "";
}

}  // namespace arch
