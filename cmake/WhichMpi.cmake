# Finds the one MPI that this build is for, and sets:
#   CKPT_MPI_FAMILY        mpich or openmpi
#   CKPT_MPIRUN            its launcher
#   CKPT_MPI_FORTRAN       its Fortran compiler wrapper, if it has one
set(MPI_CXX_SKIP_MPICXX ON)
if(MPI_C_COMPILER AND NOT IS_ABSOLUTE "${MPI_C_COMPILER}")
  find_program(ckpt_mpicc "${MPI_C_COMPILER}" NO_CACHE)
  if(NOT ckpt_mpicc)
    message(FATAL_ERROR "MPI_C_COMPILER=${MPI_C_COMPILER} is not on PATH. Run ci/setup, or give its full path.")
  endif()
  set(MPI_C_COMPILER "${ckpt_mpicc}" CACHE FILEPATH "MPI's C compiler wrapper" FORCE)
endif()
find_package(MPI REQUIRED COMPONENTS C)
target_compile_definitions(MPI::MPI_C INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)

include(CheckSymbolExists)
block(PROPAGATE CKPT_MPI_FAMILY)
  set(CMAKE_REQUIRED_INCLUDES ${MPI_C_INCLUDE_DIRS})
  check_symbol_exists(OPEN_MPI mpi.h CKPT_IS_OPEN_MPI)
  check_symbol_exists(MPICH_VERSION mpi.h CKPT_IS_MPICH)
  if(CKPT_IS_OPEN_MPI)
    set(CKPT_MPI_FAMILY openmpi)
  elseif(CKPT_IS_MPICH)
    set(CKPT_MPI_FAMILY mpich)
  else()
    message(FATAL_ERROR "${MPI_C_COMPILER} is neither MPICH nor Open MPI. Set MPI_C_COMPILER to one of them.")
  endif()
endblock()

# The launcher and the Fortran wrapper sit beside the C wrapper and share its suffix, as in mpirun.mpich.
cmake_path(GET MPI_C_COMPILER PARENT_PATH ckpt_mpi_bin)
cmake_path(GET MPI_C_COMPILER EXTENSION ckpt_mpi_suffix)
find_program(CKPT_MPIRUN mpirun${ckpt_mpi_suffix} HINTS ${ckpt_mpi_bin} NO_DEFAULT_PATH)
find_program(CKPT_MPI_FORTRAN mpif90${ckpt_mpi_suffix} HINTS ${ckpt_mpi_bin} NO_DEFAULT_PATH)
