# fmt and spdlog are compiled in, hidden, so that they cannot clash with an application's own copies.
find_path(CKPT_FMT_INCLUDE fmt/format-inl.h REQUIRED)
find_path(CKPT_SPDLOG_INCLUDE spdlog/logger.h REQUIRED)

ckpt_layer(base USES ckpt_family Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ckpt_base SYSTEM PUBLIC ${CKPT_FMT_INCLUDE} PRIVATE ${CKPT_SPDLOG_INCLUDE})
target_compile_definitions(ckpt_base PUBLIC CKPT_ASSERTIONS=$<BOOL:${CKPT_ASSERTIONS}> CKPT_VERSION="${PROJECT_VERSION}" PRIVATE SPDLOG_FMT_EXTERNAL)
if(EXISTS ${CKPT_FMT_INCLUDE}/fmt/base.h)  # from fmt 12.2 on <fmt/core.h> lacks fmt::format without this
  target_compile_definitions(ckpt_base PUBLIC FMT_DEPRECATED_HEAVY_CORE)
endif()

# A library of ours is loaded before the program's. If it needed libstdc++ or libgcc_s, it would choose the copy
# that they get, which may be too old for them. So it has its own, hidden, like any other static library.
set(is_library "$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>>")
foreach(option -static-libstdc++ -static-libgcc LINKER:--exclude-libs,libstdc++.a:libgcc_eh.a:libgcc.a:libzstd.a:libz.a)
  target_link_options(ckpt_base INTERFACE "$<${is_library}:${option}>")
endforeach()
ckpt_unit_tests(base)
