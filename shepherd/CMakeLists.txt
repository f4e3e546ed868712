find_package(ZLIB REQUIRED)  # for the classes in a jar

ckpt_layer(shepherd USES ckpt_image ckpt_files_needs ckpt_script ZLIB::ZLIB)
ckpt_unit_tests(shepherd)
