ckpt_layer(malleable USES ckpt_runtime ckpt_store MPI::MPI_C)
target_include_directories(ckpt_malleable PUBLIC ${PROJECT_SOURCE_DIR}/include)
ckpt_unit_tests(malleable STANDALONE SOURCES distribution.cpp schedule.cpp USES rapidcheck)
