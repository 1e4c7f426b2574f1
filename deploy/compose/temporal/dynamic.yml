# Temporal's dynamic configuration: Temporal Cloud's limits, where they are tighter.
limit.memoSize.error:
  - value: 40000
limit.blobSize.error:
  - value: 2000000
