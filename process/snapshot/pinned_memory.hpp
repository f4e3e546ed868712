// Memory that a device reads and writes behind the processor's back.
//
// After a fork, the first write to a shared page gives the writer a new one. If that is the live rank, its
// network card goes on using the old page, and messages silently hold stale bytes. The kernel prevents that
// by copying pinned pages during the fork: ordinary ones from Linux 5.9 on, and huge ones from 5.12 on.
#pragma once

namespace process {

// Throws base::Error if this process has pinned pages that a fork would share.
void require_safe_pins();

}  // namespace process
