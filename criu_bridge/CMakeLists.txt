ckpt_layer(criu_bridge USES ckpt_base)
