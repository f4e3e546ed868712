# Each target runs in the test suite under driver.cpp, which mutates its seeds for a fixed number of rounds.
# ci/fuzz builds the same targets with libFuzzer and sanitizers, for as long as one likes.
add_library(fuzz_driver OBJECT $<IF:$<BOOL:${CKPT_LIBFUZZER}>,corpus.cpp,driver.cpp>)
add_custom_target(fuzzers)

# ckpt_fuzzer(NAME USES targets...) makes fuzz_NAME from NAME_fuzz.cpp.
function(ckpt_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  add_executable(fuzz_${name} ${name}_fuzz.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_driver ${arg_USES})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(fuzzers fuzz_${name})
  if(CKPT_LIBFUZZER)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_test(NAME fuzz.${name} COMMAND fuzz_${name})
    set_tests_properties(fuzz.${name} PROPERTIES LABELS unit TIMEOUT 300)
  endif()
endfunction()

ckpt_fuzzer(settings USES ckpt_base)
ckpt_fuzzer(manifest USES ckpt_store)
ckpt_fuzzer(index USES ckpt_store_directory)
ckpt_fuzzer(control USES ckpt_control)
