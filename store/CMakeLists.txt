find_path(CKPT_JSON_INCLUDE nlohmann/json.hpp REQUIRED)
find_path(CKPT_XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(CKPT_ZSTD_INCLUDE zstd.h REQUIRED)
find_library(CKPT_ZSTD_LIBRARY zstd REQUIRED)

ckpt_layer(store USES ckpt_base ${CKPT_ZSTD_LIBRARY})
target_include_directories(ckpt_store SYSTEM PRIVATE ${CKPT_JSON_INCLUDE} ${CKPT_XXHASH_INCLUDE} ${CKPT_ZSTD_INCLUDE})
ckpt_unit_tests(store)
