// Which environment variables can belong to a job's identity, and how their values are kept.
//
// Most of an environment describes where a job happens to run: the allocation, the launcher, the login
// session. An unchanged script gets other values for these each time, so they never count, whoever reads
// them.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace base {

using Variables = std::map<std::string, std::string, std::less<>>;

// From entries of the form NAME=value. Of two with one name the first counts, as for getenv.
Variables parse_variables(std::span<const std::string> entries);
Variables present_variables();
// A shell has an unsetenv() of its own, which does not touch the environment.
void remove_variable(std::string_view name);

enum class VariableKind {
  Input,
  Tuning,  // of threads, allocators and the like. It is an input only to a program that reads it itself
  // Of the installation of a language. A launcher may pass it on to some hosts only, so it differs only if
  // both launches set it.
  Installation,
  Surroundings,
};
VariableKind kind_of_variable(std::string_view name);

// Whether it names a directory for temporary files, which is a path map and no input. TEMP=300 does not.
bool is_scratch_setting(std::string_view name, std::string_view value);

// The batch system's name for this allocation; empty outside one.
std::string allocation_id(const Variables& variables);

// FNV-1a. Stored digests depend on it. Async-signal-safe.
constexpr std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

// What is stored of a value: a digest if it may be a secret, and otherwise the value itself.
std::string stored_value(std::string_view name, std::string_view value);
bool is_digest(std::string_view stored);

}  // namespace base
