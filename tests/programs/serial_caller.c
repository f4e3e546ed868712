// Calls <ckptpmpi/ckptpmpi.h> without MPI, for tests/system/without_mpi.py.
#include <ckptpmpi/ckptpmpi.h>
#include <stdio.h>

static void say(void* text) { fprintf(stderr, "hook %s\n", (const char*)text); }

int main(void) {
  ckpt_add_hook(CKPT_BEFORE_CHECKPOINT, say, "before");
  ckpt_add_hook(CKPT_AFTER_CONTINUE, say, "continue");
  ckpt_add_hook(CKPT_AFTER_RESTART, say, "restart");
  if (ckpt_section_begin() != 0 || ckpt_checkpoint() != CKPT_ERR_STATE || ckpt_section_end() != 0) return 2;
  const int result = ckpt_checkpoint();
  fprintf(stderr, "got %d\n", result);
  return result == CKPT_RESTARTED ? 0 : 3 + result;
}
