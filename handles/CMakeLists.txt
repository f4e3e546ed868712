ckpt_layer(handles USES ckpt_backend ckpt_binding ckpt_seqnum ckpt_process ckpt_files)
