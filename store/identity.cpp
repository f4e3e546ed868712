#include "store/identity.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <optional>

#include "base/error.hpp"
#include "base/launcher.hpp"
#include "base/paths.hpp"
#include "base/scoped_fd.hpp"
#include "platform/procfs.hpp"
#include "store/checksum.hpp"
#include "store/codec.hpp"

namespace store {
namespace {

constexpr std::uint64_t kLargestSummedInput = std::uint64_t{16} << 20;
constexpr std::size_t kMostInputs = 32;

std::string path_behind(const char* link) {
  const std::string target = base::link_target(link);
  if (target.empty()) base::fail_errno("cannot read {}", link);
  return std::string(platform::without_deletion_mark(target));
}

std::vector<std::string> split_at_nulls(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    words.emplace_back(text.substr(0, text.find('\0')));
    text.remove_prefix(std::min(text.size(), words.back().size() + 1));
  }
  return words;
}

// Where a path would start in an argument such as --input=/data/a.
std::size_t value_start(const std::string& argument) {
  return argument.starts_with('/') ? 0 : argument.find('=') + 1;
}

std::string map_argument(const std::string& argument, const std::vector<base::PathMapping>& map) {
  const std::size_t start = value_start(argument);
  if (argument[start] != '/') return argument;
  if (std::string whole = base::map_path(map, argument.substr(start));
      whole != argument.substr(start) && argument.find(":/") == std::string::npos)
    return argument.substr(0, start) + whole;
  // A list of paths, such as Java's class path.
  std::string mapped = argument.substr(0, start);
  for (std::size_t from = start; from <= argument.size();) {
    const std::size_t end = std::min(argument.find(':', from), argument.size());
    mapped += base::map_path(map, argument.substr(from, end - from)) + argument.substr(end, 1);
    from = end + 1;
  }
  return mapped;
}

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "'" : " '") + word + "'";
  return text.empty() ? "none" : text;
}

std::uint64_t sum_if_small(const Input& input) {
  if (input.size > kLargestSummedInput) return 0;
  const base::ScopedFd file(::open(input.path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  try {
    return checksum_file(file.get(), input.path);
  } catch (const base::Error&) {
    return 0;  // its time of change must do
  }
}

template <class Codec, class Identity>
void transcribe_identity(Codec& codec, Identity& identity) {
  for (auto* text : {&identity.program, &identity.working_dir, &identity.array_index}) codec.array(*text);
  codec.list(identity.arguments, [&](auto& argument) { codec.array(argument); });
}

}  // namespace

std::optional<Input> stamp(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const auto modified = static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000U +
                        static_cast<std::uint64_t>(status.st_mtim.tv_nsec);
  return Input{path, static_cast<std::uint64_t>(status.st_size), modified, 0};
}

std::optional<Input> stamp_with_sum(const std::string& path) {
  std::optional<Input> input = stamp(path);
  if (input) input->checksum = sum_if_small(*input);
  return input;
}

std::vector<std::string> own_command_line() {
  const base::ScopedFd file(::open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> piece{};
  while (const ssize_t got = base::read_full(file.get(), piece.data(), piece.size())) {
    if (got < 0) base::fail_errno("cannot read /proc/self/cmdline");
    text.append(piece.data(), static_cast<std::size_t>(got));
  }
  return split_at_nulls(text);
}

JobIdentity identify_this_process() {
  std::vector<std::string> words = own_command_line();
  if (!words.empty()) words.erase(words.begin());
  return {path_behind("/proc/self/exe"), std::move(words), path_behind("/proc/self/cwd"),
          std::string(base::array_index(base::variable))};
}

std::string pack_identity(const JobIdentity& identity) {
  Encoder encoder;
  transcribe_identity(encoder, identity);
  return std::move(encoder.bytes);
}

JobIdentity unpack_identity(std::string_view packed) {
  Decoder decoder(packed);
  JobIdentity identity;
  transcribe_identity(decoder, identity);
  return identity;
}

JobIdentity map_identity(const JobIdentity& identity, const std::vector<base::PathMapping>& map) {
  JobIdentity mapped = identity;
  mapped.program = base::map_path(map, identity.program);
  mapped.working_dir = base::map_path(map, identity.working_dir);
  for (std::string& argument : mapped.arguments) argument = map_argument(argument, map);
  return mapped;
}

std::string difference(const JobIdentity& saved, const JobIdentity& now,
                       const std::vector<base::PathMapping>& map) {
  const JobIdentity mapped = map_identity(saved, map);
  const auto same_path = [](const std::string& a, const std::string& b) {
    std::array<char, PATH_MAX> resolved{};
    return a == b || (::realpath(a.c_str(), resolved.data()) != nullptr && b == resolved.data());
  };
  if (saved.program != now.program && !same_path(mapped.program, now.program)) {
    return fmt::format("its program is {}, not {}", mapped.program, now.program);
  }
  const auto same_argument = [&](const std::string& a, const std::string& b) {
    return a == b || map_argument(a, map) == b;
  };
  if (!std::ranges::equal(saved.arguments, now.arguments, same_argument)) {
    return fmt::format(
        "its arguments are {}, not {} (if one names a place that has moved, set CKPT_PATH_MAP=old=new)",
        joined(mapped.arguments), joined(now.arguments));
  }
  if (saved.working_dir != now.working_dir && !same_path(mapped.working_dir, now.working_dir)) {
    return fmt::format("its working directory is {}, not {} (if it has moved, set CKPT_PATH_MAP=old=new)",
                       mapped.working_dir, now.working_dir);
  }
  if (saved.array_index != now.array_index) {
    return fmt::format("its job-array index is '{}', not '{}'", saved.array_index, now.array_index);
  }
  return {};
}

std::vector<Input> find_inputs(const JobIdentity& identity) {
  std::vector<Input> inputs{stamp_with_sum(identity.program).value_or(Input{identity.program})};
  for (const std::string& argument : identity.arguments) {
    if (inputs.size() == kMostInputs) break;
    std::string path = argument.substr(value_start(argument));
    if (!path.starts_with('/')) path.insert(0, identity.working_dir + '/');
    if (auto input = stamp_with_sum(path)) inputs.push_back(std::move(*input));
  }
  return inputs;
}

bool has_changed(const Input& input) {
  const std::optional<Input> now = stamp(input.path);
  if (!now || now->size != input.size) return true;
  if (now->modified_ns == input.modified_ns) return false;
  return input.checksum == 0 || sum_if_small(*now) != input.checksum;
}

}  // namespace store
