set(constants ${CMAKE_CURRENT_BINARY_DIR}/constants.cpp)
set(functions ${CMAKE_CURRENT_BINARY_DIR}/functions.cpp)
add_custom_command(OUTPUT ${constants} ${functions}
  DEPENDS generate.py constants.txt ../prototypes.py ${CKPT_MPI_HEADER}
  COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONSAFEPATH PYTHONPATH=${PROJECT_SOURCE_DIR}/backend ${Python3_EXECUTABLE} -B
          ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${CKPT_MPI_HEADER} ${CMAKE_CURRENT_BINARY_DIR})

ckpt_layer(translation SOURCES collective_arrays.cpp dictionary.cpp guest.cpp packing.cpp special.cpp
  ${constants} ${functions} USES ckpt_backend)
# The guest library takes the constants alone.
set_source_files_properties(${constants} ${functions} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# What a job of the other MPI loads to run under this one.
add_library(ckptpmpi_guest MODULE guest_library.cpp)
list(GET MPI_C_LIBRARIES 0 libmpi)
target_link_libraries(ckptpmpi_guest PRIVATE "-Wl,--push-state,--no-as-needed,${libmpi},--pop-state" ckpt_translation)
target_link_options(ckptpmpi_guest PRIVATE
  LINKER:--as-needed,--gc-sections,--no-undefined LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(ckptpmpi_guest PROPERTIES
  OUTPUT_NAME ckptpmpi-guest CXX_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ckptpmpi_guest LIBRARY DESTINATION lib)
