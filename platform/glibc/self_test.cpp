#include "platform/glibc/self_test.hpp"

#include <dlfcn.h>

#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/words.hpp"
#include "platform/glibc/loader.hpp"

namespace platform::glibc {
namespace {

constexpr std::pair<std::uint64_t, std::uint64_t> kOldestRelease{2, 28};

bool is_supported(const CLibrary& library) {
  const std::vector<std::string_view> numbers = base::split(library.version, ".");
  return library.name == "glibc" && numbers.size() >= 2 &&
         std::pair(base::to_number(numbers[0]), base::to_number(numbers[1])) >= kOldestRelease;
}

}  // namespace

CLibrary running_c_library() {
  const std::vector<Library> all = loaded_libraries();
  if (const Library* libc = find_libc(all))
    return {"glibc", reinterpret_cast<const char* (*)()>(libc->address_of("gnu_get_libc_version"))()};
  const Library* const other = first_definer(all, "__libc_start_main");
  return {other != nullptr ? std::string(other->name()) : "an unknown one", ""};
}

void self_test(Host host, const CLibrary& library) {
  if (!is_supported(library)) {
    base::fail(
        "the C library is {}, and checkpoints need glibc {}.{} or later. Run the job on a system, or in a "
        "container, that has one",
        library.describe(), kOldestRelease.first, kOldestRelease.second);
  }
  std::string differences;
  for (const Assumption& assumption : assumptions()) {
    if ((assumption.host == Host::Program || host == Host::Tool) && !assumption.holds())
      differences.append(differences.empty() ? "" : ", and in ").append(assumption.subject);
  }
  ::dlerror();  // the program must not find our failure there
  if (differences.empty()) return;
  base::fail(
      "the C library, {}, differs from those that ckptpmpi {} knows in {}, so a restarted program would not "
      "be sound. Use a later ckptpmpi, or run the job in a container with another glibc, such as Debian 12's",
      library.describe(), CKPT_VERSION, differences);
}

}  // namespace platform::glibc
