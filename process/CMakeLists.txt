ckpt_layer(process USES ckpt_base ckpt_criu_bridge)

# Functions with libc's names. Only libckptpmpi.so and the unit tests link these.
file(GLOB interposers CONFIGURE_DEPENDS interpose/*.cpp)
ckpt_layer(process_interpose SOURCES ${interposers} USES ckpt_process)
target_compile_options(ckpt_process_interpose PRIVATE -Wno-ignored-attributes)

ckpt_unit_tests(process)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/files/CMakeLists.txt)
  add_subdirectory(files)
endif()
