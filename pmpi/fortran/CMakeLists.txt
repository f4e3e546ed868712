set(entry_points ${CMAKE_CURRENT_BINARY_DIR}/entry_points.cpp)
add_custom_command(OUTPUT ${entry_points}
  DEPENDS write_entry_points.py entry_points.txt ${table} ${generator} ${CKPT_MPI_HEADER}
  COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONSAFEPATH PYTHONPATH=${PROJECT_SOURCE_DIR}/backend:${PROJECT_SOURCE_DIR}/pmpi/generator
          ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/write_entry_points.py ${CKPT_MPI_HEADER} ${entry_points}
          --groups ${CKPT_FAMILY_FORTRAN_GROUPS} --names ${CKPT_FAMILY_FORTRAN_NAMES} --f08-names ${CKPT_FAMILY_F08_NAMES}
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ckpt_layer(pmpi_fortran SOURCES ${sources} ${entry_points} USES ckpt_pmpi_bodies)
set_source_files_properties(${entry_points} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
