// Sees which variables a Python program looks up.
//
// os.environ answers from a dictionary that Python fills when it starts, so no lookup reaches getenv. Once
// the interpreter runs, that dictionary is replaced by one that reports each lookup. It reports by unsetting
// a variable that nobody has, CKPTPMPI_LOOKUP_ followed by the name: that is a call into the C library which
// every version of Python can make with no extension module.
#pragma once

#include <string_view>

namespace process {

// In the library's constructor.
void look_for_python();

// For unsetenv. Returns false if the name is not such a report.
bool note_python_lookup(std::string_view report) noexcept;

// Whenever the application opens a Python module. Does nothing once the lookups are watched.
void watch_python_lookups() noexcept;

}  // namespace process
