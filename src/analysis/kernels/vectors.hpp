// Loops that choose their instructions at run time. Every choice gives the same bytes: none fuses a multiply with an
// add, or sums in another order. On Arm there is nothing to choose, since every aarch64 processor has NEON.
#pragma once

namespace netgraft {

#ifdef __x86_64__

/// With F16C. NETGRAFT_NO_AVX2 in the environment makes it false, so that a test can compare the two.
bool has_avx2();

template <typename Loop>
[[gnu::target("avx2,f16c"), gnu::flatten]] auto with_avx2(const Loop& loop) {
  return loop();
}

/// Calls `loop`, compiled for the widest vectors that the processor has.
template <typename Loop>
auto vectorized(const Loop& loop) {
  return has_avx2() ? with_avx2(loop) : loop();
}

#else

template <typename Loop>
auto vectorized(const Loop& loop) {
  return loop();
}

#endif

}  // namespace netgraft
