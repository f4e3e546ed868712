ckpt_layer(runtime FOLDERS . head participants USES ckpt_binding ckpt_channels ckpt_members ckpt_control ckpt_files ckpt_process ckpt_criu_bridge ckpt_script ckpt_store)
target_include_directories(ckpt_runtime PUBLIC ${PROJECT_SOURCE_DIR}/include)
