ckpt_layer(process USES ckpt_base ckpt_criu_bridge)
ckpt_unit_tests(process)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/files/CMakeLists.txt)
  add_subdirectory(files)
endif()
