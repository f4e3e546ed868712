# Finds the one MPI that this build is for, and sets:
#   CKPT_MPI_FAMILY        the NAME of its family, which has a file backend/family/NAME.cmake
#   CKPT_MPIRUN            its launcher
#   CKPT_MPI_FORTRAN       its Fortran compiler wrapper, if it has one
# That file sets:
#   CKPT_FAMILY_MACRO            a macro that the mpi.h of this family alone defines
#   CKPT_FAMILY_STRUCT           its struct in NAME.hpp
#   CKPT_FAMILY_HEADERS          every header in which it declares functions
#   CKPT_FAMILY_SKIP_CXX         the macro that keeps the C++ bindings out of mpi.h
#   CKPT_FAMILY_CXX_BINDINGS     their library
#   CKPT_FAMILY_FORTRAN_GROUPS   the groups of pmpi/fortran/entry_points.txt that it needs
#   CKPT_FAMILY_FORTRAN_NAMES    its private names for a Fortran entry point; {name} is mpi_wait, and {stem} wait
#   CKPT_FAMILY_F08_NAMES        the same for the entry points of its module mpi_f08
#   CKPT_FAMILY_DEBIAN_PACKAGE   the package that has its launcher
#   CKPT_FAMILY_DEBIAN_PRIORITY  its priority among Debian's alternatives for mpirun
set(MPI_CXX_SKIP_MPICXX ON)
if(MPI_C_COMPILER AND NOT IS_ABSOLUTE "${MPI_C_COMPILER}")
  find_program(ckpt_mpicc "${MPI_C_COMPILER}" NO_CACHE)
  if(NOT ckpt_mpicc)
    message(FATAL_ERROR "MPI_C_COMPILER=${MPI_C_COMPILER} is not on PATH. Run ci/setup, or give its full path.")
  endif()
  set(MPI_C_COMPILER "${ckpt_mpicc}" CACHE FILEPATH "MPI's C compiler wrapper" FORCE)
endif()
find_package(MPI REQUIRED COMPONENTS C)

include(CheckSymbolExists)
block(PROPAGATE CKPT_MPI_FAMILY)
  set(CKPT_MPI_FAMILY "")
  set(CMAKE_REQUIRED_INCLUDES ${MPI_C_INCLUDE_DIRS})
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/backend/family/*.cmake)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    list(APPEND known ${name})
    include(${file})
    check_symbol_exists(${CKPT_FAMILY_MACRO} mpi.h CKPT_MPI_IS_${name})
    if(CKPT_MPI_IS_${name})
      set(CKPT_MPI_FAMILY ${name})
    endif()
  endforeach()
  if(NOT CKPT_MPI_FAMILY)
    list(JOIN known ", " known)
    message(FATAL_ERROR "The MPI of ${MPI_C_COMPILER} (${MPI_C_HEADER_DIR}/mpi.h) is of no family that ckptpmpi "
      "knows: ${known}. Set MPI_C_COMPILER to the wrapper of one of those, or add the family to backend/family/.")
  endif()
endblock()
include(${PROJECT_SOURCE_DIR}/backend/family/${CKPT_MPI_FAMILY}.cmake)
target_compile_definitions(MPI::MPI_C INTERFACE ${CKPT_FAMILY_SKIP_CXX})

# The launcher and the Fortran wrapper sit beside the C wrapper and share its suffix, as in mpirun.mpich.
cmake_path(GET MPI_C_COMPILER PARENT_PATH ckpt_mpi_bin)
cmake_path(GET MPI_C_COMPILER EXTENSION ckpt_mpi_suffix)
find_program(CKPT_MPIRUN mpirun${ckpt_mpi_suffix} HINTS ${ckpt_mpi_bin} NO_DEFAULT_PATH)
find_program(CKPT_MPI_FORTRAN mpif90${ckpt_mpi_suffix} HINTS ${ckpt_mpi_bin} NO_DEFAULT_PATH)
