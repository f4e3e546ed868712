ckpt_layer(journal USES ckpt_job ckpt_platform)
