// The heavy half of an asymmetric fence, which spares the gate's hot path any fence of its own.
#pragma once

namespace control {

// Makes the first fence as quick as the later ones. It takes some milliseconds.
void prepare_fence();

// Returns once every thread of this process has run a full memory fence.
void fence_all_threads();

}  // namespace control
