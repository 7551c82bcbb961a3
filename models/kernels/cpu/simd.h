// Lets a kernel be written once for any vector width. GRADWIRE_VECTORIZED is enough for plain
// loops, but a kernel that keeps a tile in registers must know the width at compile time.
#pragma once

#include <cstring>

namespace gradwire {

// Channels and matrix columns are handled in panels of this many floats: one cache line, and a
// whole number of vectors at every width.
inline constexpr int kPanel = 16;

constexpr int CeilDiv(int a, int b) { return (a + b - 1) / b; }
constexpr int RoundUpToPanel(int count) { return CeilDiv(count, kPanel) * kPanel; }

template <int kWidth>
struct VectorOf {
  using Type [[gnu::vector_size(kWidth * sizeof(float))]] = float;
};

template <int kWidth>
struct Simd {
  using Vector = typename VectorOf<kWidth>::Type;

  [[gnu::always_inline]] static Vector Load(const float* from) {
    Vector vector;
    std::memcpy(&vector, from, sizeof(vector));
    return vector;
  }
  [[gnu::always_inline]] static void Store(float* to, Vector vector) {
    std::memcpy(to, &vector, sizeof(vector));
  }
  [[gnu::always_inline]] static Vector Fill(float value) { return value - Vector{}; }
  [[gnu::always_inline]] static float Sum(Vector vector) {
    if constexpr (kWidth == 2) {
      return vector[0] + vector[1];
    } else {
      typename Simd<kWidth / 2>::Vector halves[2];
      std::memcpy(halves, &vector, sizeof(vector));
      return Simd<kWidth / 2>::Sum(halves[0] + halves[1]);
    }
  }
};

#ifdef __x86_64__
template <typename Kernel, typename... Args>
[[gnu::target("avx512f,fma"), gnu::flatten]] void RunWithAvx512(const Args&... args) {
  Kernel::template Run<16>(args...);
}

template <typename Kernel, typename... Args>
[[gnu::target("avx2,fma"), gnu::flatten]] void RunWithAvx2(const Args&... args) {
  Kernel::template Run<8>(args...);
}
#endif

// Calls Kernel::Run<kWidth>(args...), compiled for the widest vectors of this processor. Run and
// whatever it calls must be always_inline.
template <typename Kernel, typename... Args>
void RunVectorized(const Args&... args) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return RunWithAvx512<Kernel>(args...);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return RunWithAvx2<Kernel>(args...);
  }
#endif
  Kernel::template Run<4>(args...);
}

}  // namespace gradwire
