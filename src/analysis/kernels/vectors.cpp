#include "analysis/kernels/vectors.hpp"

#include <cstdlib>

namespace netgraft {

#ifdef __x86_64__
bool has_avx2() {
  static const bool answer =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c") && std::getenv("NETGRAFT_NO_AVX2") == nullptr;
  return answer;
}
#endif

}  // namespace netgraft
