file(GLOB table CONFIGURE_DEPENDS api/*.txt)
file(GLOB generator CONFIGURE_DEPENDS generator/*.py)
file(GLOB body_headers CONFIGURE_DEPENDS bodies/*.hpp)
set(generate ${CMAKE_COMMAND} -E env --unset=PYTHONSAFEPATH PYTHONPATH=${PROJECT_SOURCE_DIR}/backend ${Python3_EXECUTABLE} -B)

set(entry_points own collective local)
list(TRANSFORM entry_points REPLACE ".+" "${CMAKE_CURRENT_BINARY_DIR}/entry_points_\\0.cpp")
add_custom_command(OUTPUT ${entry_points}
  DEPENDS ${table} ${generator} ${CKPT_MPI_HEADER} ${PROJECT_SOURCE_DIR}/backend/prototypes.py
  COMMAND ${generate} ${CMAKE_CURRENT_SOURCE_DIR}/generator/entry_points.py ${CKPT_MPI_HEADER}
          ${CMAKE_CURRENT_BINARY_DIR} ${body_headers})

if(CKPT_FAMILY STREQUAL CKPT_MPI_FAMILY)
  set(coverage ${generate} ${CMAKE_CURRENT_SOURCE_DIR}/generator/coverage.py)
  add_custom_target(coverage_page COMMAND ${coverage} ${PROJECT_SOURCE_DIR}/docs/coverage.md)
  if(BUILD_TESTING)
    add_test(NAME docs.coverage COMMAND ${coverage} --check ${PROJECT_SOURCE_DIR}/docs/coverage.md)
    set_tests_properties(docs.coverage PROPERTIES LABELS unit)
  endif()
endif()

# Lowest first. What a call's shortcut needs is in the headers of entry/, so it is inlined across these targets.
ckpt_layer(pmpi_entry FOLDERS entry USES ckpt_drain)
ckpt_layer(pmpi_bodies FOLDERS bodies USES ckpt_pmpi_entry)
if(CKPT_FAMILY_FORTRAN_GROUPS)
  add_subdirectory(fortran)
endif()
ckpt_layer(pmpi SOURCES layer.cpp ${entry_points} USES ckpt_pmpi_bodies ckpt_translation)
ckpt_layer(pmpi_family FOLDERS family SOURCES family/${CKPT_FAMILY}.cpp
  USES ckpt_pmpi $<TARGET_NAME_IF_EXISTS:ckpt_pmpi_fortran_${CKPT_FAMILY}>)
set_source_files_properties(${entry_points} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
