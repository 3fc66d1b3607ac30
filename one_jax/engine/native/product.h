// The one matrix product, in three precisions.
//
// A 32-bit word holds one float32, two bfloat16s or four bytes, which are neighbours along the sum.
// Words of the left matrix are broadcast, so it may have any layout. The right one is in vectors.
#pragma once

#include "lanes.h"

struct Float32 {
  using Element = float;
  using Sum = Floats;
  static constexpr int kPerWord = 1;

  static INLINE Floats add_product(Floats sum, Words left, Words right) {
    return sum + Floats(left) * Floats(right);
  }
  static INLINE Words word(const Floats* values) { return Words(values[0]); }
  static INLINE void narrow(Element* to, Floats values) { store(to, values); }
  static INLINE Floats widen(const Element* from) { return load<Floats>(from); }
};

struct Bfloat16 {
  using Element = uint16_t;
  using Sum = Floats;
  static constexpr int kPerWord = 2;
  static constexpr uint32_t kHigh = 0xffff0000;

  static INLINE Floats add_product(Floats sum, Words left, Words right) {
#if defined(__AVX512BF16__)
    return _mm512_dpbf16_ps(sum, __m512bh(left), __m512bh(right));
#else
    return sum + Floats(left << 16) * Floats(right << 16) +
           Floats(left & kHigh) * Floats(right & kHigh);
#endif
  }
  static INLINE Words rounded(Floats values) { return Words(values) + 0x8000; }
  static INLINE Words word(const Floats* values) {
    return rounded(values[0]) >> 16 | (rounded(values[1]) & kHigh);
  }
  static INLINE void narrow(Element* to, Floats values) {
    store(to, lowest_halves(rounded(values) >> 16));
  }
  static INLINE Floats widen(const Element* from) { return Floats(from_halves(from) << 16); }
};

// The left bytes are 64 + (-63 to 63), and the right ones are signed. With seven bits on the left,
// AVX2's pairs of products cannot overflow, and every processor gives the same sums.
struct Int8 {
  using Element = uint8_t;
  using Sum = Ints;
  static constexpr int kPerWord = 4, kLeftZero = 64, kLeftRange = 63, kRightRange = 127;

  static INLINE Ints add_product(Ints sum, Words left, Words right) {
#if defined(__AVX512VNNI__)
    // From the intrinsic, GCC copies each sum to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    return sum;
#elif defined(__AVX512BW__)
    __m512i pairs = _mm512_maddubs_epi16(__m512i(left), __m512i(right));
    return sum + Ints(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#elif defined(__AVXVNNI__)
    return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(left), __m256i(right)));
#elif defined(__AVX2__)
    __m256i pairs = _mm256_maddubs_epi16(__m256i(left), __m256i(right));
    return sum + Ints(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#else
    for (int shift : {0, 8, 16, 24})
      sum += (Ints(left << shift) >> 24) * (Ints(right << shift) >> 24);
    return sum;
#endif
  }
};

// `steps` words of each lane, as the right side of a product.
template <class P>
struct Packed {
  Words* words;

  INLINE void pack(const Floats* values, Size count) {
    for (Size step = 0; step < count / P::kPerWord; ++step)
      words[step] = P::word(values + step * P::kPerWord);
  }
  INLINE Floats value(Floats sum) const { return sum; }
};

// Each lane is scaled to fill a byte.
template <>
struct Packed<Int8> {
  Words* words;
  Floats scale;
  Ints excess;

  INLINE void pack(const Floats* values, Size count) {
    Floats largest = filled(1e-30f);
    for (const Floats* x = values; x < values + count; x += 4)
      largest = larger(largest, larger(larger(absolute(x[0]), absolute(x[1])),
                                       larger(absolute(x[2]), absolute(x[3]))));
    scale = largest / float(Int8::kRightRange);
    Floats gain = 1 / scale;
    Ints total = {};
    Words* to = words;
    for (Size step = 0; step < count / 4; ++step) {
      Words word = {};
      UNROLLED (n, 4) word |= (Words(values[4 * step + n] * gain + kRounder) & 255) << 8 * n;
      to[step] = word;
      total = Int8::add_product(total, 0x01010101 + Words{}, word);
    }
    excess = total * Int8::kLeftZero;
  }
  INLINE Floats value(Ints sum) const {
    return __builtin_convertvector(sum - excess, Floats) * scale;
  }
};

// Word `step` of row `row` is at `data + row * row_bytes + step * step_bytes`.
struct Left {
  const void* data;
  Size row_bytes, step_bytes = 4;

  const char* row(Size number) const { return static_cast<const char*>(data) + number * row_bytes; }
};

// Word `step` of vector `vector` is at `words[vector * steps + step]`.
struct Right {
  const Words* words;
  Size vectors, steps;
};

// One tile, summed in registers. It is kept apart from its callers, since AVX2 has none to spare.
template <class P, int Rows, int Vectors>
__attribute__((noinline)) void multiply_tile(const Left left, const Words* right, Size steps,
                                             typename P::Sum (&tile)[Rows][Vectors]) {
  typename P::Sum sums[Rows][Vectors];
  UNROLLED (r, Rows)
    UNROLLED (v, Vectors) sums[r][v] = typename P::Sum{};
  const char* words = left.row(0);
  for (Size step = 0; step < steps; ++step, words += left.step_bytes) {
    if (step % (kCacheLine / 4) == 0)  // The next rows are on their way while these are used.
      UNROLLED (r, Rows) prefetch(words + (Rows + r) * left.row_bytes, 1);
    Words lanes[Vectors];
    UNROLLED (v, Vectors) lanes[v] = in_register(right[v * steps + step]);
    UNROLLED (r, Rows) {
      Words word = load<uint32_t>(words + r * left.row_bytes) + Words{};
      UNROLLED (v, Vectors) sums[r][v] = P::add_product(sums[r][v], word, lanes[v]);
    }
  }
  UNROLLED (r, Rows)
    UNROLLED (v, Vectors) tile[r][v] = sums[r][v];
}

// Rows [row, row + Rows) by the vectors from `first` on, `Vectors` at a time.
// Each sum goes to `finish(row, vector, sum)`.
template <class P, int Rows, int Vectors, class Finish>
void multiply_rows(Left left, Size row, Right right, Size first, const Finish& given) {
  const Finish finish = given;  // No store can reach a copy, so its fields are not read again.
  for (; first + Vectors <= right.vectors; first += Vectors) {
    typename P::Sum tile[Rows][Vectors];
    multiply_tile<P>({left.row(row), left.row_bytes, left.step_bytes},
                     right.words + first * right.steps, right.steps, tile);
    for (int r = 0; r < Rows; ++r)
      UNROLLED (v, Vectors) finish(row + r, first + v, tile[r][v]);
  }
  if constexpr (Vectors > 1)
    if (first < right.vectors) multiply_rows<P, Rows, Vectors - 1>(left, row, right, first, finish);
}
