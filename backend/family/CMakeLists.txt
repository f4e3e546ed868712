ckpt_layer(family)
