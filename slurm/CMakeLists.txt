# Slurm's plugin, where its headers are. A site that has only the archive compiles the installed source.
function(ckpt_slurm_module name)
  add_library(ckptpmpi_${name} MODULE ${name}.c)
  target_compile_definitions(ckptpmpi_${name} PRIVATE _GNU_SOURCE)
  set_target_properties(ckptpmpi_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ckptpmpi)
  install(TARGETS ckptpmpi_${name} LIBRARY DESTINATION lib/ckptpmpi)
endfunction()

ckpt_slurm_module(enter)
install(FILES spank.c DESTINATION share/ckptpmpi)

find_path(CKPT_SLURM_INCLUDE slurm/spank.h DOC "Holds slurm/spank.h, of the Slurm that is to load the plugin")
if(CKPT_SLURM_INCLUDE)
  ckpt_slurm_module(spank)
  target_include_directories(ckptpmpi_spank SYSTEM PRIVATE ${CKPT_SLURM_INCLUDE})
  target_link_libraries(ckptpmpi_spank PRIVATE ${CMAKE_DL_LIBS})
else()
  message(STATUS "Slurm's plugin is not built: slurm/spank.h was not found")
endif()
