ckpt_layer(process FOLDERS . threads mpi_half snapshot continuity USES ckpt_platform ckpt_criu_bridge)
# MPI reaches malloc through this layer, in its collectives too.
target_compile_options(ckpt_process PRIVATE -fno-plt)

# Functions with libc's names. Only libckptpmpi.so and the unit tests link these.
ckpt_layer(process_interpose FOLDERS interpose USES ckpt_process)
target_compile_options(ckpt_process_interpose PRIVATE -Wno-ignored-attributes)
set_source_files_properties(interpose/memory.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

ckpt_unit_tests(process USES $<LINK_LIBRARY:WHOLE_ARCHIVE,ckpt_process_interpose>)
if(TARGET unit_process)
  add_library(sample_plugin MODULE ${PROJECT_SOURCE_DIR}/tests/unit/process/sample_plugin.c)
  target_link_options(sample_plugin PRIVATE LINKER:-z,pack-relative-relocs,-z,lazy)
  set_target_properties(sample_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/unit)
  add_dependencies(unit_process sample_plugin)
  target_compile_definitions(unit_process PRIVATE SAMPLE_PLUGIN="$<TARGET_FILE:sample_plugin>")
  target_link_options(unit_process PRIVATE
    -rdynamic LINKER:-z,now LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
