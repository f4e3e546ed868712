set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated/backend)
list(TRANSFORM CKPT_FAMILY_HEADERS REPLACE ".+" "#include <\\0>" OUTPUT_VARIABLE includes)
list(JOIN includes "\n" includes)
configure_file(this_mpi.h.in ${generated}/this_mpi.h @ONLY)

# mpi.i is this MPI's header after preprocessing. The table of functions and the entry points are made from it.
set(CKPT_MPI_HEADER ${CMAKE_CURRENT_BINARY_DIR}/mpi.i)
set(CKPT_MPI_HEADER ${CKPT_MPI_HEADER} PARENT_SCOPE)
list(TRANSFORM CKPT_FAMILY_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE directories)
list(TRANSFORM CKPT_FAMILY_DEFINITIONS PREPEND -D OUTPUT_VARIABLE definitions)
execute_process(COMMAND ${CMAKE_C_COMPILER} ${directories} ${definitions} -E -P -x c ${generated}/this_mpi.h
  OUTPUT_VARIABLE preprocessed COMMAND_ERROR_IS_FATAL ANY)
file(WRITE ${CKPT_MPI_HEADER}.new "${preprocessed}")
file(COPY_FILE ${CKPT_MPI_HEADER}.new ${CKPT_MPI_HEADER} ONLY_IF_DIFFERENT)

set(functions ${generated}/functions.inc ${generated}/features.inc)
add_custom_command(OUTPUT ${functions} DEPENDS prototypes.py ${CKPT_MPI_HEADER}
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/prototypes.py ${CKPT_MPI_HEADER} ${generated})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ckpt_layer(backend SOURCES ${sources} ${functions} USES ckpt_base)
target_include_directories(ckpt_backend_${CKPT_FAMILY} PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(ckpt_backend_${CKPT_FAMILY} SYSTEM PUBLIC ${CKPT_FAMILY_INCLUDE_DIRS})
target_compile_definitions(ckpt_backend_${CKPT_FAMILY} PUBLIC ${CKPT_FAMILY_DEFINITIONS} ${CKPT_FAMILY_SKIP_CXX})
# GCC 12 takes MPICH's MPI_STATUSES_IGNORE for an array of no elements.
target_compile_options(ckpt_backend_${CKPT_FAMILY} PUBLIC -Wno-deprecated-declarations
  $<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow>)

add_subdirectory(translation)
