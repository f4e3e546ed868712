find_path(CKPT_CLI11_INCLUDE CLI/CLI.hpp REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
ckpt_layer(cli SOURCES ${sources} USES ckpt_store ckpt_control ckpt_criu_bridge
  $<TARGET_NAME_IF_EXISTS:ckpt_criu> $<TARGET_NAME_IF_EXISTS:ckpt_journal>)
target_include_directories(ckpt_cli SYSTEM PRIVATE ${CKPT_JSON_INCLUDE})
# Only these sources differ between the builds for two MPIs.
foreach(source IN LISTS sources)
  file(STRINGS ${source} mentions REGEX CKPT_MPI_FAMILY)
  if(mentions)
    set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS CKPT_MPI_FAMILY="${CKPT_MPI_FAMILY}")
  endif()
endforeach()
ckpt_unit_tests(cli)

add_executable(ckptpmpi_command main.cpp)
target_link_libraries(ckptpmpi_command PRIVATE ckpt_cli)
target_link_options(ckptpmpi_command PRIVATE -Wl,--gc-sections)
target_include_directories(ckptpmpi_command SYSTEM PRIVATE ${CKPT_CLI11_INCLUDE})
# Parsing a command line needs no speed, and CLI11 takes long to optimise.
target_compile_options(ckptpmpi_command PRIVATE -O0)
set_target_properties(ckptpmpi_command PROPERTIES OUTPUT_NAME ckptpmpi)
