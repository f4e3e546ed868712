ckpt_layer(binding USES ckpt_process ckpt_seqnum)
