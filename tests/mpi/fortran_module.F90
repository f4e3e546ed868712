! The checks in fortran/, through use mpi.
! test-flags: -fallow-argument-mismatch -w
#define WITH_MODULE
#include "fortran/program.inc"
