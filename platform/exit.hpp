// For a process that stands in for another, and must end as that did.
#pragma once

namespace platform {

// `status` is from wait(). It runs no exit handler, and passes any interposer by.
[[noreturn]] void end_like(int status);

}  // namespace platform
