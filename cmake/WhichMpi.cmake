# Finds the mpi.h of each family that this machine has. The library needs nothing else of an MPI. Sets:
#   CKPT_FAMILIES          their names
#   CKPT_MPI_INCLUDE_NAME  the directories of a family's headers. Give it to add a family, or as OFF to leave one out
#   CKPT_MPI_FAMILY        the family of MPI_C_COMPILER, with which tests and examples are built
#   CKPT_MPIRUN            its launcher
#   CKPT_MPI_FORTRAN       its Fortran compiler wrapper, if it has one
# Each family has a file backend/family/NAME.cmake, which sets:
#   CKPT_FAMILY_MACRO            a macro that the mpi.h of this family alone defines
#   CKPT_FAMILY_STRUCT           its struct in NAME.hpp
#   CKPT_FAMILY_HEADERS          every header in which it declares functions
#   CKPT_FAMILY_WRAPPER          the name of its C compiler wrapper where several MPIs are installed
#   CKPT_FAMILY_DEFINITIONS      the macros that our code needs when it includes them
#   CKPT_FAMILY_TRANSLATES       whether its jobs can resume under another family, and that one's under it
#   CKPT_FAMILY_SKIP_CXX         the macro that keeps the C++ bindings out of mpi.h
#   CKPT_FAMILY_CXX_BINDINGS     their library
#   CKPT_FAMILY_FORTRAN_GROUPS   the groups of pmpi/fortran/entry_points.txt that it needs
#   CKPT_FAMILY_FORTRAN_NAMES    its private names for a Fortran entry point; {name} is mpi_wait, and {stem} wait
#   CKPT_FAMILY_F08_NAMES        the same for the entry points of its module mpi_f08
#   CKPT_FAMILY_DEBIAN_PACKAGE   the package that has its launcher
#   CKPT_FAMILY_DEBIAN_PRIORITY  its priority among Debian's alternatives for mpirun
file(GLOB ckpt_known_families CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/backend/family
  ${PROJECT_SOURCE_DIR}/backend/family/*.cmake)
list(TRANSFORM ckpt_known_families REPLACE "\\.cmake$" "")

macro(ckpt_enter_family name)
  include(${PROJECT_SOURCE_DIR}/backend/family/${name}.cmake)
  set(CKPT_FAMILY ${name})
  set(CKPT_FAMILY_INCLUDE_DIRS ${CKPT_MPI_INCLUDE_${name}})
endmacro()

# Whether the mpi.h in `directories`, with the macros that follow, is that of the family `name`.
function(ckpt_header_is_of result name directories)
  ckpt_enter_family(${name})
  list(TRANSFORM directories PREPEND -I)
  list(TRANSFORM ARGN PREPEND -D OUTPUT_VARIABLE definitions)
  execute_process(COMMAND ${CMAKE_C_COMPILER} ${directories} ${definitions} -E -dM -include mpi.h -x c /dev/null
    OUTPUT_VARIABLE macros ERROR_QUIET)
  string(FIND "${macros}" "#define ${CKPT_FAMILY_MACRO} " at)
  string(COMPARE NOTEQUAL ${at} -1 is_of)
  set(${result} ${is_of} PARENT_SCOPE)
endfunction()

# Sets CKPT_MPI_INCLUDE_<name> to the headers of MPI_C_COMPILER, or else of the family's own wrapper.
function(ckpt_find_headers name)
  ckpt_enter_family(${name})
  set(directories ${MPI_C_INCLUDE_DIRS} ${MPI_C_HEADER_DIR})
  list(REMOVE_DUPLICATES directories)
  ckpt_header_is_of(found ${name} "${directories}" ${CKPT_FAMILY_DEFINITIONS})
  find_program(wrapper ${CKPT_FAMILY_WRAPPER} NO_CACHE)
  if(NOT found AND wrapper)
    execute_process(COMMAND ${wrapper} -show OUTPUT_VARIABLE line ERROR_QUIET)
    separate_arguments(directories UNIX_COMMAND "${line}")
    list(FILTER directories INCLUDE REGEX "^-I")
    list(TRANSFORM directories REPLACE "^-I" "")
    ckpt_header_is_of(found ${name} "${directories}" ${CKPT_FAMILY_DEFINITIONS})
  endif()
  if(found)
    set(CKPT_MPI_INCLUDE_${name} ${directories} PARENT_SCOPE)
  endif()
endfunction()

set(MPI_CXX_SKIP_MPICXX ON)
if(MPI_C_COMPILER AND NOT IS_ABSOLUTE "${MPI_C_COMPILER}")
  find_program(ckpt_mpicc "${MPI_C_COMPILER}" NO_CACHE)
  if(NOT ckpt_mpicc)
    message(FATAL_ERROR "MPI_C_COMPILER=${MPI_C_COMPILER} is not on PATH. Run ci/setup, or give its full path.")
  endif()
  set(MPI_C_COMPILER "${ckpt_mpicc}" CACHE FILEPATH "MPI's C compiler wrapper" FORCE)
endif()
if(BUILD_TESTING OR MPI_C_COMPILER)
  find_package(MPI REQUIRED COMPONENTS C)
else()
  find_package(MPI QUIET COMPONENTS C)
endif()

set(CKPT_FAMILIES "")
set(CKPT_MPI_FAMILY "")
foreach(name IN LISTS ckpt_known_families)
  if(NOT DEFINED CKPT_MPI_INCLUDE_${name})
    ckpt_find_headers(${name})
  endif()
  if(CKPT_MPI_INCLUDE_${name})
    list(APPEND CKPT_FAMILIES ${name})
  endif()
  if(MPI_C_FOUND)
    ckpt_header_is_of(is_of ${name} "${MPI_C_INCLUDE_DIRS};${MPI_C_HEADER_DIR}" ${MPI_C_COMPILE_DEFINITIONS})
    if(is_of)
      set(CKPT_MPI_FAMILY ${name})
    endif()
  endif()
endforeach()
list(JOIN ckpt_known_families ", " ckpt_known)
if(NOT CKPT_FAMILIES)
  message(FATAL_ERROR "No mpi.h of a family that ckptpmpi knows (${ckpt_known}) was found. "
    "Load an MPI's module, or set MPI_C_COMPILER or CKPT_MPI_INCLUDE_<family>.")
elseif(BUILD_TESTING AND NOT CKPT_MPI_FAMILY IN_LIST CKPT_FAMILIES)
  message(FATAL_ERROR "The MPI of ${MPI_C_COMPILER} (${MPI_C_HEADER_DIR}/mpi.h) is of no family that this build has "
    "(${CKPT_FAMILIES}). Set MPI_C_COMPILER to the wrapper of one of those, or add the family to backend/family/.")
elseif(NOT CKPT_MPI_FAMILY IN_LIST CKPT_FAMILIES)
  list(GET CKPT_FAMILIES -1 CKPT_MPI_FAMILY)
endif()
message(STATUS "MPI families: ${CKPT_FAMILIES}")
include(${PROJECT_SOURCE_DIR}/backend/family/${CKPT_MPI_FAMILY}.cmake)

if(MPI_C_FOUND)
  target_compile_definitions(MPI::MPI_C INTERFACE ${CKPT_FAMILY_SKIP_CXX})
  # The launcher and the Fortran wrapper sit beside the C wrapper and share its suffix, as in mpirun.mpich.
  cmake_path(GET MPI_C_COMPILER PARENT_PATH ckpt_mpi_bin)
  cmake_path(GET MPI_C_COMPILER EXTENSION ckpt_mpi_suffix)
  find_program(CKPT_MPIRUN mpirun${ckpt_mpi_suffix} HINTS ${ckpt_mpi_bin} NO_DEFAULT_PATH)
  find_program(CKPT_MPI_FORTRAN mpif90${ckpt_mpi_suffix} HINTS ${ckpt_mpi_bin} NO_DEFAULT_PATH)
endif()
