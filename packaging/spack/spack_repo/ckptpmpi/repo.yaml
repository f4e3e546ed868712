repo:
  namespace: ckptpmpi
  api: v2.0
