// Vectors as wide as this processor's registers, and the arithmetic that the kernels need on them.
// Without AVX2 it is all portable, and the compiler makes it NEON or SSE.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512BW__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif
constexpr int kLanes = kVectorBytes / 4, kCacheLine = 64;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

#define INLINE inline __attribute__((always_inline))
// A loop that is written out, so that arrays which it indexes can stay in registers.
#define UNROLLED(n, count) _Pragma("GCC unroll 32") for (int n = 0; n < (count); ++n)

template <class Element, int Count>
struct VectorOf {
  typedef Element Type __attribute__((vector_size(Count * sizeof(Element))));
};
template <class Element, int Count = kLanes>
using Vector = typename VectorOf<Element, Count>::Type;

using Floats = Vector<float>;
using Ints = Vector<int32_t>;
using Words = Vector<uint32_t>;
using Size = int64_t;

constexpr Size divide_up(Size count, Size by) { return (count + by - 1) / by; }
constexpr Size round_up(Size count, Size multiple) { return divide_up(count, multiple) * multiple; }

template <class Value>
INLINE Value load(const void* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Value>
INLINE void store(void* to, Value value) {
  std::memcpy(to, &value, sizeof value);
}

INLINE void prefetch(const void* start, Size bytes) {
  for (Size at = 0; at < bytes; at += kCacheLine)
    __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
}

// Short of registers, GCC would read a vector from memory again for each use.
INLINE Words in_register(Words words) {
#if defined(__AVX2__)
  asm("" : "+v"(words));
#endif
  return words;
}

INLINE Floats filled(float value) { return value - Floats{}; }

template <class V>
INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class V>
INLINE V smaller(V a, V b) {
  return a < b ? a : b;
}

INLINE Floats absolute(Floats x) { return Floats(Words(x) & 0x7fffffff); }

INLINE bool any_less(Floats a, Floats b) {
#if defined(__AVX512BW__)
  return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(Floats(a < b));
#else
  Ints less = a < b;
  return less[0] | less[1] | less[2] | less[3];
#endif
}

// Row n becomes lane n of `to[0]` to `to[width - 1]`; the next lanes start `stride` further on.
// Whatever is left over is zero.
inline void into_lanes(const float* rows, Size count, Size width, Floats* to, Size stride) {
  std::fill_n(to, divide_up(count, kLanes) * stride, Floats{});
  for (Size row = 0; row < count; ++row)
    for (Size n = 0; n < width; ++n)
      reinterpret_cast<float*>(to + row / kLanes * stride + n)[row % kLanes] = *rows++;
}

// All the lanes as one, by halves.
template <class V, class Combine>
INLINE float folded(V lanes, Combine combine) {
  if constexpr (sizeof(V) == 2 * sizeof(float)) {
    return combine(lanes[0], lanes[1]);
  } else {
    using Halves = Vector<float, sizeof(V) / sizeof(float) / 2>;
    auto* halves = reinterpret_cast<const Halves*>(&lanes);
    return folded(combine(halves[0], halves[1]), combine);
  }
}

// GCC narrows lane by lane, unless one instruction does it.
INLINE Vector<uint16_t> lowest_halves(Words words) {
#if defined(__AVX2__) && !defined(__AVX512BW__)
  __m256i low = __m256i(words & 0xffff);
  return Vector<uint16_t>(
      _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#else
  return __builtin_convertvector(words, Vector<uint16_t>);
#endif
}

INLINE Vector<uint8_t> lowest_bytes(Words words) {
#if defined(__AVX512BW__)
  return Vector<uint8_t>(_mm512_cvtepi32_epi8(__m512i(words)));
#else
  return __builtin_convertvector(lowest_halves(words), Vector<uint8_t>);
#endif
}

INLINE Words from_halves(const void* halves) {
#if defined(__AVX512BW__)
  return Words(_mm512_cvtepu16_epi32(load<__m256i>(halves)));
#else
  return __builtin_convertvector(load<Vector<uint16_t> >(halves), Words);
#endif
}

// Adding this leaves a float's nearest integer in its lowest bits.
constexpr float kRounder = 1.5f * (1 << 23);

INLINE Floats exponential(Floats x) {
  constexpr float kLog2 = 0.69314718f, kLimit = 60;  // Short of denormals, which are slow.
  Floats power = smaller(filled(kLimit), larger(filled(-kLimit), x * (1 / kLog2)));
  Floats whole = power + kRounder, rest = (power - (whole - kRounder)) * kLog2;
  Floats taylor = filled(1.f / 720);
  for (float term : {1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f})
    taylor = taylor * rest + term;
  return Floats(Words(taylor) + (Words(whole) << 23));
}

// Two to a power that is not positive. It is good to 1e-4, which bfloat16 does not resolve.
INLINE Floats rough_exp2(Floats power) {
  power = larger(power, filled(-60));
  Floats whole = power + kRounder, rest = power - (whole - kRounder), sum = filled(0.05517177f);
  for (float term : {0.24261123f, 0.69326098f, 0.99992807f}) sum = sum * rest + term;
  return Floats(Words(sum) + (Words(whole) << 23));
}

// Of a finite number. A step of Newton's method is quicker than a division of 16 lanes.
INLINE Floats reciprocal(Floats x) {
#if defined(__AVX512BW__)
  Floats guess = _mm512_rcp14_ps(x);
  return guess * (2 - x * guess);
#else
  return 1 / x;
#endif
}

// By Abramowitz and Stegun's formula 7.1.28 for erf, which is good to 3e-7.
INLINE Floats exact_gelu(Floats x) {
  Floats z = smaller(filled(6), absolute(x) * 0.70710678f), sum = filled(0.0000430638f);
  for (float term :
       {0.0002765672f, 0.0001520143f, 0.0092705272f, 0.0422820123f, 0.0705230784f, 1.f})
    sum = sum * z + term;
  for (int squaring = 0; squaring < 4; ++squaring) sum *= sum;
  return larger(Floats{}, x) - absolute(x) * 0.5f * reciprocal(sum);
}

// A minimax fit that is good to 7e-4, for results that are then rounded to bytes.
INLINE Floats rough_gelu(Floats x) {
  Floats z = smaller(larger(x * (1 / 3.5f), filled(-1)), filled(1)), sum = filled(-0.33207232f);
  Floats square = z * z;
  for (float term : {1.717974f, -3.5490161f, 3.9197605f, -2.6415282f, 1.3848819f})
    sum = sum * square + term;
  return x * (sum * z + 0.5f);
}

INLINE Floats tanh_gelu(Floats x) {
  return x * reciprocal(1 + exponential(-1.59576912f * x * (1 + 0.044715f * x * x)));
}

INLINE Floats widened(const float* from) { return load<Floats>(from); }

struct Half {
  uint16_t bits;
};

INLINE Floats widened(const Half* from) {
#if defined(__AVX512BW__)
  return _mm512_cvtph_ps(load<__m256i>(from));
#elif defined(__AVX2__) && defined(__F16C__)
  return _mm256_cvtph_ps(load<__m128i>(from));
#else
  Words bits = from_halves(from);
  return Floats(Words(Floats((bits & 0x7fff) << 13) * 0x1p112f) | (bits >> 15 << 31));
#endif
}
