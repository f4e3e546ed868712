# One target per folder, also for folders inside folders. A target sees its own headers and those of the
# targets that it uses, and no others, so an include that points up the layers does not compile.

# Layers that know nothing of MPI compile to the same objects in every build; ccache shares them.
find_program(CKPT_CCACHE ccache)
if(CKPT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CKPT_CCACHE})
endif()

# Headers are most of what the compiler and clang-tidy read, so a layer's sources are compiled a dozen at a time.
# Names in unnamed namespaces must therefore differ within a layer.
option(CKPT_UNITY "Compile several sources as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

# ckpt_layer(NAME [FOLDERS folders...] [SOURCES files...] [USES targets...])
# Makes the static library ckpt_NAME of the folders, by default the current one: from their *.cpp unless the
# sources are given. A layer without sources is its headers alone.
# While CKPT_FAMILY is set, the layer knows MPI. It is then ckpt_NAME_FAMILY, and uses that family's layers.
function(ckpt_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;SOURCES;USES")
  if(CKPT_FAMILY)
    string(APPEND name _${CKPT_FAMILY})
    set(given ${arg_USES})
    set(arg_USES "")
    foreach(used IN LISTS given)
      if(TARGET ${used}_${CKPT_FAMILY})
        string(APPEND used _${CKPT_FAMILY})
      endif()
      list(APPEND arg_USES ${used})
    endforeach()
  endif()
  if(NOT arg_FOLDERS)
    set(arg_FOLDERS .)
  endif()
  if(NOT arg_SOURCES)
    list(TRANSFORM arg_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS ${patterns})
    list(TRANSFORM arg_SOURCES REPLACE "/\\./" /)
  endif()
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(REMOVE_RECURSE ${view})
  list(TRANSFORM arg_FOLDERS APPEND /*.h* OUTPUT_VARIABLE patterns)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
  file(MAKE_DIRECTORY ${view})
  foreach(header IN LISTS headers)
    cmake_path(GET header PARENT_PATH folder)
    file(MAKE_DIRECTORY ${view}/${folder})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${view}/${header} SYMBOLIC)
  endforeach()

  if(NOT arg_SOURCES)
    add_library(ckpt_${name} INTERFACE)
    target_include_directories(ckpt_${name} INTERFACE ${view})
    target_link_libraries(ckpt_${name} INTERFACE ${arg_USES})
    return()
  endif()
  add_library(ckpt_${name} STATIC ${arg_SOURCES})
  set_property(GLOBAL APPEND PROPERTY ckpt_layers_${CKPT_FAMILY} ckpt_${name})
  target_include_directories(ckpt_${name} PUBLIC ${view})
  target_link_libraries(ckpt_${name} PUBLIC ${arg_USES})
  target_compile_options(ckpt_${name} PRIVATE -ffunction-sections -fdata-sections -fno-semantic-interposition -fno-lto
    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>) # it takes an included source for a header
  set_target_properties(ckpt_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ${CKPT_UNITY})
endfunction()

# The tests that the preset `sanitized` builds, and runs under AddressSanitizer and UBSan.
add_custom_target(sanitizable_tests)

# ckpt_unit_tests(NAME [NO_SANITIZERS] [STANDALONE [SOURCES files...]] [USES targets...])
# Makes the GoogleTest program unit_NAME from tests/unit/NAME/*.cpp, linked with ckpt_NAME. With STANDALONE it has
# only that layer's headers and the given sources, which spares the sanitized build the layers below.
function(ckpt_unit_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_SANITIZERS;STANDALONE" "" "SOURCES;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/unit/${name}/*.cpp)
  if(NOT BUILD_TESTING OR NOT sources OR (CKPT_FAMILY AND NOT CKPT_FAMILY STREQUAL CKPT_MPI_FAMILY))
    return()
  endif()
  set(layer ckpt_${name})
  if(CKPT_FAMILY)
    string(APPEND layer _${CKPT_FAMILY})
  endif()
  add_executable(unit_${name} ${sources} ${arg_SOURCES})
  if(arg_STANDALONE)
    target_include_directories(unit_${name} PRIVATE $<TARGET_PROPERTY:${layer},INTERFACE_INCLUDE_DIRECTORIES>)
  else()
    target_link_libraries(unit_${name} PRIVATE ${layer})
  endif()
  target_link_libraries(unit_${name} PRIVATE ${arg_USES} GTest::gtest_main)
  target_compile_options(unit_${name} PRIVATE -O0)
  set_target_properties(unit_${name} PROPERTIES UNITY_BUILD ${CKPT_UNITY} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/unit)
  add_test(NAME unit.${name} COMMAND unit_${name})
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 300)
  if(NOT arg_NO_SANITIZERS)
    add_dependencies(sanitizable_tests unit_${name})
    set_property(TEST unit.${name} APPEND PROPERTY LABELS sanitizable)
  endif()
endfunction()
