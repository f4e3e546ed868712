# libckptpmpi.so: the layers that have entry points, whole, and whatever they use of the others.
add_library(ckptpmpi SHARED)
foreach(layer runtime pmpi pmpi_fortran pmpi_family process_interpose files_interpose malleable)
  target_sources(ckptpmpi PRIVATE $<TARGET_OBJECTS:ckpt_${layer}>)
  target_link_libraries(ckptpmpi PRIVATE ckpt_${layer})
endforeach()

set(ckpt_exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
# Nothing names libmpi's functions, which are looked up at run time, so the linker must be told to keep it.
list(GET MPI_C_LIBRARIES 0 ckpt_libmpi)
target_link_libraries(ckptpmpi PRIVATE "-Wl,--push-state,--no-as-needed,${ckpt_libmpi},--pop-state" MPI::MPI_C)
target_link_options(ckptpmpi PRIVATE
  LINKER:--as-needed,--gc-sections,--no-undefined,-z,now,-z,nodelete LINKER:--version-script=${ckpt_exports})
target_include_directories(ckptpmpi PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
add_dependencies(ckptpmpi ckptpmpi_guest ckptpmpi_child)
set_target_properties(ckptpmpi PROPERTIES
  LINKER_LANGUAGE CXX LINK_DEPENDS ${ckpt_exports} VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
