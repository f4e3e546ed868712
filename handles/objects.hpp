// Every live object at once: what a checkpoint and a restart do with the tables.
#pragma once

namespace handles {

// While the job is frozen and drained. Throws base::Error if some object cannot be saved.
void describe_objects();

// After the new MPI_Init, on all ranks. Handles keep their values.
void rebuild_objects();

}  // namespace handles
