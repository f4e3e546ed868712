// Which CRIU to run, and where its privilege comes from.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace criu_bridge {

enum class Privilege {
  Root,
  Capability,     // setcap on the program, or one that this process would pass on
  UserNamespace,  // none at all: CRIU gets it inside a namespace
};

struct Criu {
  std::string path;
  Privilege privilege = Privilege::Root;
};

// In the order to try: `chosen` alone (CKPT_CRIU) if it is not empty; otherwise the system's before the one
// from ci/setup, but any that has a privilege before any that has none. Throws base::Error if there is none.
std::vector<Criu> find_criu(const std::string& chosen);

struct Capabilities {
  using Set = std::array<std::uint32_t, 2>;
  Set inheritable{};
  Set permitted{};
  Set effective{};
};

Capabilities own_capabilities();

}  // namespace criu_bridge
