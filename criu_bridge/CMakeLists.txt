# This folder is what libckptpmpi.so holds, and so what images hold. driver/ runs CRIU, for the command only.
ckpt_layer(criu_bridge USES ckpt_platform)

find_program(CKPT_PROTOC_C NAMES protoc-c protoc NAMES_PER_DIR REQUIRED)
cmake_path(GET CKPT_PROTOC_C PARENT_PATH protoc_home)  # where protoc finds its plugin for C
find_path(CKPT_PROTOBUF_C_INCLUDE protobuf-c/protobuf-c.h REQUIRED)
find_library(CKPT_PROTOBUF_C protobuf-c REQUIRED)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/images.pb-c.c ${generated}/images.pb-c.h
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${protoc_home}
          ${CKPT_PROTOC_C} --c_out=${generated} images.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/driver
  DEPENDS driver/images.proto
  VERBATIM)
file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
ckpt_layer(criu FOLDERS driver SOURCES ${driver_sources} ${generated}/images.pb-c.c USES ckpt_criu_bridge ${CKPT_PROTOBUF_C})
target_include_directories(ckpt_criu SYSTEM PRIVATE ${generated} ${CKPT_PROTOBUF_C_INCLUDE})

ckpt_unit_tests(criu_bridge USES ckpt_criu)
