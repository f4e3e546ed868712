# The programs of bench/run. They talk to the test harness, which finds them beside the tests.
add_custom_target(benchmarks)
foreach(name latency memory scale)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE mpitest)
  set_target_properties(bench_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_dependencies(benchmarks bench_${name})
endforeach()
