ckpt_layer(seqnum USES ckpt_base)
ckpt_unit_tests(seqnum)
