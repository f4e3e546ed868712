add_library(simulator STATIC application.cpp program.cpp world.cpp)
target_include_directories(simulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(simulator PRIVATE -O1)
target_link_libraries(simulator PUBLIC ckpt_control)
