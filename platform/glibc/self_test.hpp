// Checks the running C library against all that this folder assumes of it.
//
// No other folder knows glibc's private layouts or symbols. One build serves every release from 2.28, so what
// differs between them is decided at run time, and a wrong guess would show only after a restart. So each
// assumption is tried out on real objects. A release that is newer than this code is accepted if all hold.
#pragma once

#include <span>
#include <string>

namespace platform::glibc {

struct CLibrary {
  std::string name;     // "glibc", or the name of another one's file
  std::string version;  // empty if it does not say

  std::string describe() const { return version.empty() ? name : name + ' ' + version; }
};
CLibrary running_c_library();

// Whose process the checks run in. A few fork or leave a thread behind, so they are left out in the
// program's.
enum class Host { Program, Tool };

struct Assumption {
  const char* subject;  // fits "differs in ..."
  bool (*holds)();
  Host host = Host::Program;
};
std::span<const Assumption> assumptions();

// Throws base::Error, with the library's name and version, what differs, and the remedy.
void self_test(Host host = Host::Program, const CLibrary& library = running_c_library());

}  // namespace platform::glibc
