# fmt and spdlog are compiled in, hidden, so that they cannot clash with an application's own copies.
find_path(CKPT_FMT_INCLUDE fmt/format-inl.h REQUIRED)
find_path(CKPT_SPDLOG_INCLUDE spdlog/logger.h REQUIRED)

ckpt_layer(base USES ckpt_family Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ckpt_base SYSTEM PUBLIC ${CKPT_FMT_INCLUDE} PRIVATE ${CKPT_SPDLOG_INCLUDE})
target_compile_definitions(ckpt_base PUBLIC CKPT_ASSERTIONS=$<BOOL:${CKPT_ASSERTIONS}> CKPT_VERSION="${PROJECT_VERSION}" PRIVATE SPDLOG_FMT_EXTERNAL)
ckpt_unit_tests(base)
