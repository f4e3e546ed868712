! The checks in fortran/, through use mpi_f08.
#define WITH_F08
#include "fortran/program.inc"
