// Finds the function that an interposer hides. The names of versions are those of x86-64.
//
// It reads the loader's tables itself. Before glibc 2.34 dlsym allocates, and an allocator that is starting
// calls interposers. Before 2.36 it may also find a superseded version of a function.
#pragma once

namespace platform::glibc {

// The definition that follows this library's in the loader's search, in the version that a program gets
// today, or else glibc's own. Where glibc is too old to have the function it is one of stand_ins.hpp, or
// null. Takes no lock and allocates nothing.
void* find_next(const char* name) noexcept;

// glibc's own definition, past every interposer. Null if it has none.
void* find_own(const char* name) noexcept;

// Whether find_own() agrees with the loader, and glibc has the oldest version that this file names.
bool has_expected_versions();

}  // namespace platform::glibc

#define CKPT_OLDEST_GLIBC "GLIBC_2.2.5"

// Exports `function`, which is declared with CKPT_EXPORT, as the interposer of `name` for the callers that
// were linked with that version of it. dlsym does not find it. cmake/exports.map declares the versions.
#define CKPT_ONLY_FOR_VERSION(function, name, version) \
  asm(".symver " #function ", " #name "@" version ", remove")

// UCX and Open MPI look up mmap, munmap, mremap, madvise, shmat, shmdt, brk and sbrk, and overwrite their
// code to learn when memory goes away. They must find libc's, which free() uses.
#define CKPT_HIDE_FROM_DLSYM(function, name) CKPT_ONLY_FOR_VERSION(function, name, CKPT_OLDEST_GLIBC)
