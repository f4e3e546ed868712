ckpt_layer(image USES ckpt_criu ckpt_journal)
