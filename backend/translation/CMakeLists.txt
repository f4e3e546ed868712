if(NOT CKPT_FAMILY_TRANSLATES)
  ckpt_layer(translation SOURCES untranslated.cpp USES ckpt_backend)
  return()
endif()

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

# What a job of another family loads to run under this one. See ckpt_guest_library() in cmake/Library.cmake.
add_library(ckpt_guest_${CKPT_FAMILY} OBJECT guest_library.cpp ${constants})
target_link_libraries(ckpt_guest_${CKPT_FAMILY} PRIVATE ckpt_translation_${CKPT_FAMILY})
add_dependencies(ckpt_guest_${CKPT_FAMILY} ckpt_translation_${CKPT_FAMILY})
target_compile_options(ckpt_guest_${CKPT_FAMILY} PRIVATE -fno-lto)
set_target_properties(ckpt_guest_${CKPT_FAMILY} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
