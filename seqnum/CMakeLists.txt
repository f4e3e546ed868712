ckpt_layer(seqnum USES ckpt_base)
