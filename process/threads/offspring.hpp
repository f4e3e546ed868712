// Tells the runtime of the application's first child, so that a job without any pays nothing for them.
#pragma once

namespace process {

// `prepare` is called once, with `where` InsideMpi, before the next child is started. Null withdraws it.
void before_next_child(void (*prepare)());

// For the interposers that start a process.
void before_child();

}  // namespace process
