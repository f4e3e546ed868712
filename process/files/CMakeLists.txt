# What the tools need too: the journal's format and the rollback.
set(journal_sources epochs.cpp ipc.cpp paths.cpp proc.cpp rollback.cpp section.cpp set_aside.cpp undo.cpp undo_log.cpp)
ckpt_layer(journal SOURCES ${journal_sources} USES ckpt_process ckpt_store)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${journal_sources})
ckpt_layer(files SOURCES ${sources} USES ckpt_journal ckpt_streams)

# Functions with libc's names, for libckptpmpi.so and the unit tests alone.
file(GLOB interposers CONFIGURE_DEPENDS interpose/*.cpp)
ckpt_layer(files_interpose SOURCES ${interposers} USES ckpt_files)
target_compile_options(ckpt_files_interpose PRIVATE -Wno-ignored-attributes -U_FORTIFY_SOURCE)

ckpt_unit_tests(files USES $<TARGET_OBJECTS:ckpt_files_interpose>)
if(TARGET unit_files)
  target_link_options(unit_files PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
