ckpt_layer(malleable USES ckpt_runtime ckpt_store ckpt_backend)
ckpt_unit_tests(malleable STANDALONE SOURCES distribution.cpp schedule.cpp USES rapidcheck)
