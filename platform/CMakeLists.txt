if(NOT IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/arch/${CMAKE_SYSTEM_PROCESSOR})
  message(FATAL_ERROR "ckptpmpi does not know the processor ${CMAKE_SYSTEM_PROCESSOR}: platform/arch/ has no folder for it")
endif()
ckpt_layer(platform FOLDERS . arch/${CMAKE_SYSTEM_PROCESSOR} glibc USES ckpt_base)
# Before glibc 2.34 these have functions that are interposed, and so only looked up at run time.
target_link_libraries(ckpt_platform PUBLIC "-Wl,--push-state,--no-as-needed,-lpthread,-ldl,-lrt,--pop-state")
ckpt_unit_tests(platform)
