#pragma once

#include <sys/types.h>

static_assert(sizeof(off_t) == sizeof(long) && sizeof(long) == 8,
              "open64 and its kin must equal open and its");

// Exports the interposer `function` of this file under a second name.
#define CKPT_ALSO_AS(alias, function) \
  asm(".globl " #alias "\n.type " #alias ", %function\n.set " #alias ", " #function)
