// Which version of a function glibc means, where it has several. The versions' names are those of x86-64.
#pragma once

namespace platform::glibc {

// The definition that follows this library's in the loader's search, in the version that a program gets
// today. Null if there is none.
void* find_next(const char* name) noexcept;

// Whether glibc has every version that this file names.
bool has_expected_versions();

}  // namespace platform::glibc

#define CKPT_OLDEST_GLIBC "GLIBC_2.2.5"

// Exports `function`, which is declared with CKPT_EXPORT, as the interposer of `name`, in a way that calls
// reach it and dlsym does not find it. UCX and Open MPI look up mmap, munmap, mremap, madvise, shmat, shmdt,
// brk and sbrk, and overwrite their code to learn when memory goes away. They must find libc's, which free()
// uses. cmake/exports.map declares the version.
#define CKPT_HIDE_FROM_DLSYM(function, name) \
  asm(".symver " #function ", " #name "@" CKPT_OLDEST_GLIBC ", remove")
