set(entry_points ${CMAKE_CURRENT_BINARY_DIR}/entry_points.cpp)
add_custom_command(OUTPUT ${entry_points}
  DEPENDS write_entry_points.py entry_points.txt ${table} ${generator} ${CKPT_MPI_HEADER}
  COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONSAFEPATH PYTHONPATH=${PROJECT_SOURCE_DIR}/backend:${PROJECT_SOURCE_DIR}/pmpi/generator
          ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/write_entry_points.py ${CKPT_MPI_HEADER} ${entry_points}
          --groups ${CKPT_FAMILY_FORTRAN_GROUPS} --names ${CKPT_FAMILY_FORTRAN_NAMES} --f08-names ${CKPT_FAMILY_F08_NAMES}
  VERBATIM)
add_custom_target(ckpt_fortran_entry_points DEPENDS ${entry_points})
add_dependencies(ckpt_pmpi ckpt_fortran_entry_points)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(ckpt_pmpi PRIVATE ${sources} ${entry_points})
set_source_files_properties(${entry_points} TARGET_DIRECTORY ckpt_pmpi PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
