// From each query region to the nearest region of each image, as the kernels of engine/kernels.py.
//
// Each lane is a query region, so a stored row is read once for all of them.
#pragma once

#include "product.h"
#include "runtime.h"

namespace scan {

constexpr int kRows = 6, kVectors = kRegisters == 32 ? 4 : 2;
// Stored rows in one thread's task.
constexpr int kTaskRows = 256;
constexpr int kMostSegments = 256;

struct Images {
  ffi::AnyBuffer rows;
  const bool* mask;
  Size count, regions, width;

  Images(ffi::AnyBuffer rows, ffi::AnyBuffer mask)
      : rows(rows),
        mask(elements<bool>(mask)),
        count(rows.dimensions()[0]),
        regions(rows.dimensions()[1]),
        width(rows.dimensions()[2]) {}

  // As `unpack_codes`. `spare` has room for them, in case they are not stored as they are.
  const uint16_t* codes(Size row, Size segments, uint16_t* __restrict spare) const {
    if (rows.element_type() == ffi::U16) return elements<uint16_t>(rows) + row * width;
    const uint8_t *low = elements<uint8_t>(rows) + row * width, *high = low + segments;
    Size half = width - segments;
    for (Size n = 0; n < segments; ++n) spare[n] = low[n];
    for (Size n = 0; n < half; ++n) spare[n] |= (high[n] & 15) << 8;
    for (Size n = half; half && n < segments; ++n) spare[n] |= high[n - half] >> 4 << 8;
    return spare;
  }

  // Calls `task(first, stop)` on runs of the images. Padding at the end gets no threads.
  template <class Task>
  void in_runs(ffi::ThreadPool& pool, const Task& task) const {
    Size used = count, each = divide_up(kTaskRows, regions);
    while (used && !std::memchr(mask + (used - 1) * regions, true, regions)) --used;
    in_parallel(pool, divide_up(used, each),
                [&](Size n) { task(n * each, std::min(used, (n + 1) * each)); });
  }
};

// A code fetches one row of the table: a byte for each of `Lanes` query regions.
template <int Lanes>
void look_up(ffi::ThreadPool& pool, ffi::AnyBuffer table, const Images& images, uint16_t* minima) {
  constexpr int kBytes = std::min(Lanes, kVectorBytes), kParts = Lanes / kBytes;
  using Pairs = Vector<uint16_t, kBytes / 2>;
  Size segments = table.dimensions()[0], entries = table.dimensions()[1];
  images.in_runs(pool, [&](Size first, Size stop) {
    uint16_t spare[kMostSegments];
    for (Size image = first; image < stop; ++image) {
      Pairs least[kParts][2];
      for (auto& part : least) part[0] = part[1] = ~Pairs{};
      for (Size row = image * images.regions; row < (image + 1) * images.regions; ++row) {
        if (!images.mask[row]) continue;
        const uint16_t* codes = images.codes(row, segments, spare);
        const uint8_t* segment = elements<uint8_t>(table);
        // Pairs of bytes are summed whole, and the odd ones' share is taken out afterwards.
        Pairs whole[kParts] = {}, odd[kParts] = {};

#pragma GCC unroll 4
        for (Size n = 0; n < segments; ++n, segment += entries * Lanes) {
          const uint8_t* entry = segment + (codes[n] & (entries - 1)) * Lanes;
          UNROLLED (part, kParts) {
            Pairs pairs = load<Pairs>(entry + part * kBytes);
            whole[part] += pairs, odd[part] += pairs >> 8;
          }
        }
        UNROLLED (part, kParts) {
          least[part][0] = smaller(least[part][0], whole[part] - (odd[part] << 8));
          least[part][1] = smaller(least[part][1], odd[part]);
        }
      }
      for (int lane = 0; lane < Lanes; ++lane)
        minima[image * Lanes + lane] = least[lane / kBytes][lane % 2][lane % kBytes / 2];
    }
  });
}

inline ffi::Error by_tables(ffi::ThreadPool pool, ffi::AnyBuffer table, ffi::AnyBuffer rows,
                            ffi::AnyBuffer mask, ffi::Result<ffi::AnyBuffer> result) {
  Size lanes = table.dimensions()[2];
  auto* minima = elements<uint16_t>(*result);
  std::fill_n(minima, result->element_count(), 0xffff);
  auto scan = lanes == 32 ? look_up<32> : lanes == 64 ? look_up<64> : look_up<128>;
  scan(pool, table, Images(rows, mask), minima);
  return ffi::Error::Success();
}

// One stored row as floats, whether it is a vector of either width or codes.
struct RowReader {
  const Images& images;
  ffi::AnyBuffer codebooks;

  void read(Size row, float* __restrict to) const {
    if (images.rows.element_type() == ffi::F32) return copy(elements<float>(images.rows), row, to);
    if (images.rows.element_type() == ffi::F16) return copy(elements<Half>(images.rows), row, to);
    auto shape = codebooks.dimensions();
    Size segments = shape[0], count = shape[1], width = shape[2];
    uint16_t spare[kMostSegments];
    const uint16_t* codes = images.codes(row, segments, spare);
    const float* codebook = elements<float>(codebooks);
    for (Size n = 0; n < segments; ++n, codebook += count * width, to += width) {
      const float* codeword = codebook + std::min<Size>(codes[n], count - 1) * width;
      // A copy of a known size is one instruction, and any other is a call.
      if (width == 16)
        std::memcpy(to, codeword, 16 * sizeof *to);
      else if (width == 8)
        std::memcpy(to, codeword, 8 * sizeof *to);
      else
        std::memcpy(to, codeword, width * sizeof *to);
    }
  }

  template <class Element>
  void copy(const Element* rows, Size row, float* to) const {
    const Element* from = rows + row * images.width;
    Size at = 0;
    for (; at + kLanes <= images.width; at += kLanes) store(to + at, widened(from + at));
    if (at == images.width) return;
    Element rest[kLanes] = {};
    std::copy(from + at, from + images.width, rest);
    store(to + at, widened(rest));
  }

  void prefetch_row(Size row) const {
    Size bytes = images.width * ffi::ByteWidth(images.rows.element_type());
    prefetch(elements<char>(images.rows) + row * bytes, bytes);
  }
};

// A row's distance is `length + gain * product`, plus the query's own squared length.
struct RowTerms {
  float length, gain;
};

// Rounds the row to bytes in place, if that is the precision.
template <class P>
RowTerms prepare_row(Floats* row, Size vectors) {
  Floats squares = {}, largest = filled(1e-30f);
  for (Size v = 0; v < vectors; ++v)
    squares += row[v] * row[v], largest = larger(largest, absolute(row[v]));
  float length = folded(squares, [](auto a, auto b) { return a + b; });
  if constexpr (!std::is_same_v<P, Int8>) return {length, -2};
  float step = folded(largest, [](auto a, auto b) { return larger(a, b); }) / Int8::kLeftRange;
  for (Size v = 0; v < vectors; ++v)
    store(reinterpret_cast<uint8_t*>(row) + v * kLanes,
          lowest_bytes(Words(row[v] * (1 / step) + (kRounder + Int8::kLeftZero))));
  return {length, -2 * step};
}

template <class P>
void multiply(ffi::ThreadPool& pool, ffi::AnyBuffer queries, const RowReader& reader,
              float* minima) {
  const Images& images = reader.images;
  Size count = queries.dimensions()[0], dim = queries.dimensions()[1];
  Size vectors = divide_up(count, kLanes), padded = round_up(dim, kLanes);
  thread_local Scratch for_queries;
  Floats* lanes = for_queries.reserve<Floats>((1 + vectors) * padded);
  Right right{reinterpret_cast<Words*>(lanes + padded), vectors, padded / P::kPerWord};
  std::vector<Packed<P>> packed(vectors);
  for (Size v = 0; v < vectors; ++v) {
    Size own = std::min<Size>(kLanes, count - v * kLanes);
    into_lanes(elements<float>(queries) + v * kLanes * dim, own, dim, lanes, padded);
    packed[v].words = const_cast<Words*>(right.words) + v * right.steps;
    packed[v].pack(lanes, padded);
  }
  images.in_runs(pool, [&](Size first, Size stop) {
    thread_local Scratch scratch;
    Size row_vectors = padded / kLanes + 1;
    Floats* rows = scratch.reserve<Floats>(kRows * row_vectors + vectors);
    Floats* least = rows + kRows * row_vectors;
    RowTerms terms[kRows];
    auto lower = [&, query = packed.data()](Size r, Size v, typename P::Sum sum) {
      least[v] = smaller(terms[r].length + terms[r].gain * query[v].value(sum), least[v]);
    };
    for (Size image = first; image < stop; ++image) {
      std::fill_n(least, vectors, filled(kInfinity));
      for (Size row = image * images.regions, end = row + images.regions; row < end;) {
        int taken = 0;
        for (; taken < kRows && row < end; ++row) {
          if (!images.mask[row]) continue;
          Floats* to = rows + taken * row_vectors;
          to[padded / kLanes - 1] = Floats{};
          reader.read(row, reinterpret_cast<float*>(to));
          reader.prefetch_row(row + kRows);
          terms[taken++] = prepare_row<P>(to, padded / kLanes);
        }
        std::fill(terms + taken, terms + kRows, RowTerms{kInfinity, 0});
        if (taken)
          multiply_rows<P, kRows, kVectors>({rows, row_vectors * kVectorBytes}, 0, right, 0, lower);
      }
      std::memcpy(minima + image * count, least, count * sizeof *minima);
    }
  });
}

// Squared distances, less the query's own squared length.
inline ffi::Error by_products(ffi::ThreadPool pool, ffi::AnyBuffer queries,
                              ffi::AnyBuffer codebooks, ffi::AnyBuffer rows, ffi::AnyBuffer mask,
                              ffi::Result<ffi::AnyBuffer> result, bool rounded) {
  Images images(rows, mask);
  std::fill_n(elements<float>(*result), result->element_count(), kInfinity);
  auto scan = rounded ? multiply<Int8> : multiply<Float32>;
  scan(pool, queries, RowReader{images, codebooks}, elements<float>(*result));
  return ffi::Error::Success();
}

}  // namespace scan
