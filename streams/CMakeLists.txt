ckpt_layer(streams USES ckpt_store ckpt_criu_bridge)
ckpt_unit_tests(streams)
