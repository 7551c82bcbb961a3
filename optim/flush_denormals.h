#pragma once

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace gradwire {

// The momentum of a weight that gets no gradient decays into denormal numbers, on which many
// processors are a hundred times slower. In this scope they count as zero.
#if defined(__x86_64__)
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushOperands = 0x40;
  unsigned saved_ = _mm_getcsr();
};
#else
class [[maybe_unused]] FlushDenormals {};
#endif

}  // namespace gradwire
