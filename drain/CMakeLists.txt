# Lowest first. What a send, a receive or a collective does on every call is in headers, so it is inlined across
# these targets.
ckpt_layer(drain_requests FOLDERS requests USES ckpt_handles)
ckpt_layer(drain_messages FOLDERS messages USES ckpt_drain_requests)
ckpt_layer(drain_collectives FOLDERS collectives USES ckpt_drain_requests)
ckpt_layer(drain_rma FOLDERS rma USES ckpt_drain_messages ckpt_drain_collectives)
ckpt_layer(drain USES ckpt_drain_rma)

if(BUILD_TESTING)
  find_package(rapidcheck REQUIRED)
  ckpt_unit_tests(drain STANDALONE USES rapidcheck)
endif()
