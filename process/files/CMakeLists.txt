# What the tools need too: the journal's format and the rollback.
set(journal_sources paths.cpp proc.cpp rollback.cpp set_aside.cpp undo.cpp undo_log.cpp)
ckpt_layer(journal SOURCES ${journal_sources} USES ckpt_store)
