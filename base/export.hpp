#pragma once

// Marks a C function that libckptpmpi.so exports. Everything else is hidden.
#define CKPT_EXPORT extern "C" __attribute__((visibility("default")))
