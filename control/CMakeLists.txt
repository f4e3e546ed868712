ckpt_layer(control USES ckpt_seqnum ckpt_base)
ckpt_unit_tests(control)
