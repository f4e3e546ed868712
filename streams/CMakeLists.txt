ckpt_layer(streams USES ckpt_job ckpt_criu_bridge)
ckpt_unit_tests(streams)
