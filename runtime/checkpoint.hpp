#pragma once

namespace runtime {

// The task that the lead thread runs at a cut. It returns in the live rank, and again in each
// process that is restored from the checkpoint.
void take_checkpoint();

}  // namespace runtime
