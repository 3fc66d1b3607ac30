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
constexpr Size kPrefetchedBytes = 1024;

// They lie end to end from `data`, or else each at its own address.
struct Images {
  const char* data;
  const char* const* addresses;
  const bool* mask;
  Size count, regions, width, element_bytes;

  static Images of(ffi::AnyBuffer rows, ffi::AnyBuffer mask) {
    auto shape = rows.dimensions();
    Size bytes = ffi::ByteWidth(rows.element_type());
    return {
        elements<char>(rows), nullptr, elements<bool>(mask), shape[0], shape[1], shape[2], bytes};
  }

  Size row_bytes() const { return width * element_bytes; }

  const char* row(Size image, Size region) const {
    return (addresses ? addresses[image] : data + image * regions * row_bytes()) +
           region * row_bytes();
  }

  // The processor cannot guess where a scattered image starts.
  void prefetch_start(Size image) const {
    if (image < count) prefetch(row(image, 0), std::min(kPrefetchedBytes, regions * row_bytes()));
  }

  // As `unpack_codes`. `spare` has room for them, in case they are not stored as they are.
  const uint16_t* codes(const char* row, Size segments, uint16_t* __restrict spare) const {
    if (element_bytes == 2) return reinterpret_cast<const uint16_t*>(row);
    const uint8_t *low = reinterpret_cast<const uint8_t*>(row), *high = low + segments;
    Size half = width - segments;
    for (Size n = 0; n < segments; ++n) spare[n] = low[n];
    for (Size n = 0; n < half; ++n) spare[n] |= (high[n] & 15) << 8;
    for (Size n = half; half && n < segments; ++n) spare[n] |= high[n - half] >> 4 << 8;
    return spare;
  }

  // Calls `task(first, stop)` on runs of the images. Padding at the end gets no threads.
  template <class Pool, class Task>
  void in_runs(Pool& pool, const Task& task) const {
    Size used = count, each = divide_up(kTaskRows, regions);
    while (used && !std::memchr(mask + (used - 1) * regions, true, regions)) --used;
    in_parallel(pool, divide_up(used, each),
                [&](Size n) { task(n * each, std::min(used, (n + 1) * each)); });
  }
};

// A table of bytes, or the codebooks: `[segments, entries, width]`. Vectors have no segments.
struct Book {
  const void* data;
  Size segments, entries, width;

  static Book of(ffi::AnyBuffer buffer) {
    auto shape = buffer.dimensions();
    return shape.size() == 3 ? Book{buffer.untyped_data(), shape[0], shape[1], shape[2]} : Book{};
  }
};

// A code fetches one row of the table: a byte for each of `Lanes` query regions.
template <int Lanes, class Pool>
void look_up(Pool& pool, const Book& table, const Images& images, uint16_t* minima) {
  constexpr int kBytes = std::min(Lanes, kVectorBytes), kParts = Lanes / kBytes;
  using Pairs = Vector<uint16_t, kBytes / 2>;
  Size segments = table.segments, entries = table.entries;
  images.in_runs(pool, [&](Size first, Size stop) {
    uint16_t spare[kMostSegments];
    for (Size image = first; image < stop; ++image) {
      Pairs least[kParts][2];
      for (auto& part : least) part[0] = part[1] = ~Pairs{};
      images.prefetch_start(image + 2);
      for (Size region = 0; region < images.regions; ++region) {
        if (!images.mask[image * images.regions + region]) continue;
        const uint16_t* codes = images.codes(images.row(image, region), segments, spare);
        const uint8_t* segment = static_cast<const uint8_t*>(table.data);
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

template <class Pool>
void least_sums(Pool& pool, const Book& table, const Images& images, uint16_t* minima) {
  Size lanes = table.width;
  std::fill_n(minima, images.count * lanes, 0xffff);
  auto scan = lanes == 32   ? look_up<32, Pool>
              : lanes == 64 ? look_up<64, Pool>
                            : look_up<128, Pool>;
  scan(pool, table, images, minima);
}

// One stored row as floats, whether it is a vector of either width or codes.
struct RowReader {
  const Images& images;
  Book codebooks;

  void read(const char* row, float* __restrict to) const {
    Size segments = codebooks.segments, count = codebooks.entries, width = codebooks.width;
    if (!segments) return images.element_bytes == 4 ? copy<float>(row, to) : copy<Half>(row, to);
    uint16_t spare[kMostSegments];
    const uint16_t* codes = images.codes(row, segments, spare);
    const float* codebook = static_cast<const float*>(codebooks.data);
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

  void prefetch_row(Size image, Size region) const {
    if (region >= images.regions) return;
    const char* row = images.row(image, region);
    if (!codebooks.segments) return prefetch(row, images.row_bytes());
    uint16_t spare[kMostSegments];
    const uint16_t* codes = images.codes(row, codebooks.segments, spare);
    for (Size n = 0; n < codebooks.segments; ++n)
      prefetch(static_cast<const float*>(codebooks.data) +
                   (n * codebooks.entries + codes[n]) * codebooks.width,
               1);
  }

  template <class Element>
  void copy(const char* row, float* to) const {
    const Element* from = reinterpret_cast<const Element*>(row);
    Size at = 0;
    for (; at + kLanes <= images.width; at += kLanes) store(to + at, widened(from + at));
    if (at == images.width) return;
    Element rest[kLanes] = {};
    std::copy(from + at, from + images.width, rest);
    store(to + at, widened(rest));
  }
};

// A row's distance is `length + gain * product`, plus the query's own squared length.
struct RowTerms {
  float length, gain;
};

// Rounds the rows to bytes in place, if that is the precision. They are summed side by side, so
// that no sum waits for its last step.
template <class P>
void prepare_rows(Floats* rows, Size stride, Size vectors, RowTerms* terms) {
  Floats squares[kRows] = {}, largest[kRows] = {};
  for (Size v = 0; v < vectors; ++v)
    UNROLLED (r, kRows) {
      Floats x = rows[r * stride + v];
      squares[r] += x * x, largest[r] = larger(largest[r], absolute(x));
    }
  UNROLLED (r, kRows) terms[r] = {folded(squares[r], [](auto a, auto b) { return a + b; }), -2};
  if constexpr (std::is_same_v<P, Int8>) {
    float gains[kRows];
    UNROLLED (r, kRows) {
      float most = folded(largest[r], [](auto a, auto b) { return larger(a, b); });
      float step = larger(most, 1e-30f) / Int8::kLeftRange;
      terms[r].gain = -2 * step, gains[r] = 1 / step;
    }
    for (Size v = 0; v < vectors; ++v)
      UNROLLED (r, kRows)
        store(reinterpret_cast<uint8_t*>(rows + r * stride) + v * kLanes,
              lowest_bytes(Words(rows[r * stride + v] * gains[r] + (kRounder + Int8::kLeftZero))));
  }
}

struct Queries {
  const float* data;
  Size count, dim;
};

template <class P, class Pool>
void multiply(Pool& pool, const Queries& queries, const RowReader& reader, float* minima) {
  const Images& images = reader.images;
  Size count = queries.count, dim = queries.dim;
  Size vectors = divide_up(count, kLanes), padded = round_up(dim, kLanes);
  Scratch for_queries;
  Floats* lanes = for_queries.reserve<Floats>((1 + vectors) * padded);
  Right right{reinterpret_cast<Words*>(lanes + padded), vectors, padded / P::kPerWord};
  std::vector<Packed<P>> packed(vectors);
  for (Size v = 0; v < vectors; ++v) {
    Size own = std::min<Size>(kLanes, count - v * kLanes);
    into_lanes(queries.data + v * kLanes * dim, own, dim, lanes, padded);
    packed[v].words = const_cast<Words*>(right.words) + v * right.steps;
    packed[v].pack(lanes, padded);
  }
  images.in_runs(pool, [&](Size first, Size stop) {
    Scratch scratch;
    Size row_vectors = padded / kLanes + 1;
    Floats* rows = scratch.reserve<Floats>(kRows * row_vectors + vectors);
    Floats* least = rows + kRows * row_vectors;
    RowTerms terms[kRows];
    auto lower = [&, query = packed.data()](Size r, Size v, typename P::Sum sum) {
      least[v] = smaller(terms[r].length + terms[r].gain * query[v].value(sum), least[v]);
    };
    for (Size image = first; image < stop; ++image) {
      std::fill_n(least, vectors, filled(kInfinity));
      images.prefetch_start(image + 1);
      for (Size region = 0; region < images.regions;) {
        int taken = 0;
        for (; taken < kRows && region < images.regions; ++region) {
          if (!images.mask[image * images.regions + region]) continue;
          Floats* to = rows + taken++ * row_vectors;
          to[padded / kLanes - 1] = Floats{};
          reader.read(images.row(image, region), reinterpret_cast<float*>(to));
          reader.prefetch_row(image, region + kRows);
        }
        if (!taken) break;
        std::fill(rows + taken * row_vectors, least, Floats{});
        prepare_rows<P>(rows, row_vectors, padded / kLanes, terms);
        std::fill(terms + taken, terms + kRows, RowTerms{kInfinity, 0});
        multiply_rows<P, kRows, kVectors>({rows, row_vectors * kVectorBytes}, 0, right, 0, lower);
      }
      std::memcpy(minima + image * count, least, count * sizeof *minima);
    }
  });
}

// Squared distances, less the query's own squared length.
template <class Pool>
void least_distances(Pool& pool, const Queries& queries, const RowReader& reader, bool rounded,
                     float* minima) {
  std::fill_n(minima, reader.images.count * queries.count, kInfinity);
  (rounded ? multiply<Int8, Pool> : multiply<Float32, Pool>)(pool, queries, reader, minima);
}

inline ffi::Error by_tables(ffi::ThreadPool pool, ffi::AnyBuffer table, ffi::AnyBuffer rows,
                            ffi::AnyBuffer mask, ffi::Result<ffi::AnyBuffer> result) {
  least_sums(pool, Book::of(table), Images::of(rows, mask), elements<uint16_t>(*result));
  return ffi::Error::Success();
}

inline ffi::Error by_products(ffi::ThreadPool pool, ffi::AnyBuffer queries,
                              ffi::AnyBuffer codebooks, ffi::AnyBuffer rows, ffi::AnyBuffer mask,
                              ffi::Result<ffi::AnyBuffer> result, bool rounded) {
  Queries asked{elements<float>(queries), queries.dimensions()[0], queries.dimensions()[1]};
  least_distances(pool, asked, {Images::of(rows, mask), Book::of(codebooks)}, rounded,
                  elements<float>(*result));
  return ffi::Error::Success();
}

// XLA would need scattered images copied into one buffer, so these two are called directly.
extern "C" void least_sums_in_place(Size threads, const Book* table, const Images* images,
                                    uint16_t* minima) {
  OwnThreads pool{threads};
  least_sums(pool, *table, *images, minima);
}

extern "C" void least_distances_in_place(Size threads, const Queries* queries,
                                         const Book* codebooks, const Images* images, bool rounded,
                                         float* minima) {
  OwnThreads pool{threads};
  least_distances(pool, *queries, {*images, *codebooks}, rounded, minima);
}

}  // namespace scan
