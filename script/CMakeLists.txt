ckpt_layer(script USES ckpt_streams)
