# GNU time, with which the benchmarks read a program's peak memory.
name: netgraft-measure
channels:
  - conda-forge
dependencies:
  - time
