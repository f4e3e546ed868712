#include "process/continuity/python_variables.hpp"

#include <dlfcn.h>

#include <atomic>

#include "process/continuity/variable_notes.hpp"

namespace process {
namespace {

// A copy of the whole environment, as for a child process, asks for every name in order just after it has
// listed them. Those lookups say nothing about what the program uses.
//
// This may run while Python is still importing `os`, and then does nothing.
constexpr const char* kWatchLookups = R"(exec('''
import sys
os = sys.modules.get("os")
class Watched(dict):
    listed = ()
    def __iter__(self):
        self.listed = list(self.keys())[::-1]
        return dict.__iter__(self)
    def __getitem__(self, name):
        try:
            is_copy = self.listed[-1] == name and self.listed.pop()
        except IndexError:
            is_copy = False
        if not is_copy and b"=" not in name and 0 not in name:
            self.report(b"CKPTPMPI_LOOKUP_" + name)
        return dict.__getitem__(self, name)
if hasattr(os, "environb") and type(getattr(os.environ, "_data", None)) is dict:
    Watched.report = os.unsetenv
    os.environ._data = os.environb._data = Watched(os.environ._data)
    os.unsetenv("CKPTPMPI_LOOKUP_")
''', {"__name__": "ckptpmpi"}))";

// Python's C API, as it has been since before version 3.
struct Python {
  int (*is_initialized)() = nullptr;
  int (*add_pending_call)(int (*)(void*), void*) = nullptr;
  int (*run)(const char*) = nullptr;
  std::atomic<bool> is_watched{false};
};

// Global for the interposers of open() and unsetenv().
constinit Python python;

template <class Function>
void find_in_python(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, name));
}

// On Python's main thread, between two of its instructions.
int start_watching(void* /*unused*/) {
  if (!python.is_watched) python.run(kWatchLookups);
  return 0;
}

}  // namespace

void look_for_python() {
  find_in_python(python.is_initialized, "Py_IsInitialized");
  find_in_python(python.add_pending_call, "Py_AddPendingCall");
  find_in_python(python.run, "PyRun_SimpleString");
  ::dlerror();  // the application must not find our failure there
}

bool note_python_lookup(std::string_view report) noexcept {
  constexpr std::string_view kLookup = "CKPTPMPI_LOOKUP_";
  if (!report.starts_with(kLookup)) return false;
  python.is_watched = true;
  if (report != kLookup) note_variable_read(report.substr(kLookup.size()), nullptr);
  return true;
}

void watch_python_lookups() noexcept {
  if (python.run != nullptr && !python.is_watched && python.is_initialized() != 0)
    python.add_pending_call(start_watching, nullptr);
}

}  // namespace process
