ckpt_layer(platform FOLDERS . arch/x86_64 USES ckpt_base)
