ckpt_layer(channels USES ckpt_files ckpt_control)
