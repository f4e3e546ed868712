! The checks in fortran/, through mpif.h.
! test-flags: -fallow-argument-mismatch -w
#define WITH_MPIF_H
#include "fortran/program.inc"
