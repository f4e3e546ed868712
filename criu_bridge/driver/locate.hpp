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
  std::string loader{};  // empty if the program starts by itself

  std::vector<std::string> command() const;
};

// Where ci/setup puts CRIU, and the only place where the program that ci/criu unpacks starts by itself.
inline constexpr const char* kCriuHome = "/opt/ckptpmpi/criu";

// In the order to try: `chosen` (CKPT_CRIU) if it is not empty; otherwise the site's before those that
// ci/criu has unpacked, but any that has a privilege before any that has none. For the command only, which
// looks beside itself. Throws base::Error if there is none.
std::vector<Criu> find_criu(const std::string& chosen);

struct Capabilities {
  using Set = std::array<std::uint32_t, 2>;
  Set inheritable{};
  Set permitted{};
  Set effective{};
};

Capabilities own_capabilities();

}  // namespace criu_bridge
