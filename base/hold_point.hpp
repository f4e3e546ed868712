// Named steps at which a test can hold a process, so that a race or a crash there can be repeated at will.
//
// CKPT_TEST_HOLD_AT lists names, comma-separated, or is "*". At a listed step the process connects to the
// Unix socket CKPT_TEST_HOLD_SOCKET, sends "<name> <rank> <kernel pid>\n" and waits until the other end
// closes.
#pragma once

namespace base {

// Reads the two variables. Called at start-up, and again after a restart has changed the environment.
void configure_hold_points(int rank);

// Async-signal-safe. Costs one load when no test is listening.
void hold_point(const char* name);

}  // namespace base
