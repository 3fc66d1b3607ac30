// The cascade's first step, as `_hamming_costs` in engine/cascade.py.
// It reads any number of signatures in place, so it is called directly and not through XLA.
#pragma once

#include "runtime.h"

namespace hamming {

constexpr int kAsked = 4, kWords = 8, kTaskImages = 2048;
using Signature = uint64_t[kWords];

// The four counts of differing bits, side by side, so that one sum across lanes serves them all.
INLINE Vector<int16_t, kAsked> differing_bits(const Signature& own, const Signature* asked) {
  uint64_t counts = 0;
#if defined(__AVX512VPOPCNTDQ__)
  __m512i lanes = {};
  UNROLLED (n, kAsked)
    lanes += _mm512_popcnt_epi64(load<__m512i>(own) ^ load<__m512i>(asked[n])) << 16 * n;
  counts = _mm512_reduce_add_epi64(lanes);
#elif defined(__AVX2__)
  // A shuffle looks up the count of each half of a byte.
  const __m256i table =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  auto nibbles = [](const uint64_t* words, int part) {
    return _mm256_srli_epi64(load<__m256i>(words + part / 2 * 4), part % 2 * 4) &
           _mm256_set1_epi8(15);
  };
  __m256i lanes = {};
  UNROLLED (n, kAsked) {
    __m256i bytes = {};
    UNROLLED (part, 4)
      bytes += _mm256_shuffle_epi8(table, nibbles(own, part) ^ nibbles(asked[n], part));
    lanes += _mm256_sad_epu8(bytes, __m256i{}) << 16 * n;
  }
  __m128i halves = _mm256_castsi256_si128(lanes) + _mm256_extracti128_si256(lanes, 1);
  counts = (halves + _mm_unpackhi_epi64(halves, halves))[0];
#else
  UNROLLED (n, kAsked) {
    uint64_t count = 0;
    UNROLLED (word, kWords) count += __builtin_popcountll(own[word] ^ asked[n][word]);
    counts |= count << 16 * n;
  }
#endif
  return load<Vector<int16_t, kAsked>>(&counts);
}

extern "C" void hamming_costs(Size threads, const Signature* words, Size images, Size summaries,
                              const Signature* queries, const float* weight, float* costs) {
  OwnThreads pool{threads};
  in_parallel(pool, divide_up(images, kTaskImages), [&](Size task) {
    Signature asked[kAsked];
    std::memcpy(asked, queries, sizeof asked);
    for (Size image = task * kTaskImages; image < std::min(images, (task + 1) * kTaskImages);
         ++image) {
      const Signature* own = words + image * summaries;
      prefetch(own + 8 * summaries, summaries * sizeof *own);
      auto least = differing_bits(own[0], asked);
      for (Size n = 1; n < summaries; ++n) least = smaller(least, differing_bits(own[n], asked));
      float cost = 0;
      for (int n = 0; n < kAsked; ++n) cost += least[n] * weight[n];
      costs[image] = cost;
    }
  });
}

}  // namespace hamming
