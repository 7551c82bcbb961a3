// GRADWIRE_VECTORIZED compiles a function for AVX-512, for AVX2 with FMA and for plain x86-64; the
// loader picks one for the processor. What it calls is covered only where it is inlined.
#pragma once

// The loader makes its choice before ThreadSanitizer has started, which crashes it.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#if __GNUC__ >= 12
#define GRADWIRE_VECTORIZED \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define GRADWIRE_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#endif
#else
#define GRADWIRE_VECTORIZED
#endif
