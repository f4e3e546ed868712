ckpt_layer(job USES ckpt_store)
