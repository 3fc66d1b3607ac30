// The few centroids nearest to each vector, for engine/kmeans.py. Each lane is a vector.
#pragma once

#include <numeric>

#include "product.h"
#include "runtime.h"

namespace centroids {

constexpr int kRows = 6, kVectors = kRegisters == 32 ? 4 : 2, kMostKept = 4;

// Each lane's best so far, in rising order. Among equals, the earlier stays ahead.
struct Ranking {
  Floats costs[kMostKept];
  Ints ids[kMostKept] = {};

  Ranking() { std::fill_n(costs, kMostKept, filled(kInfinity)); }

  void insert(Floats cost, Ints id, Size kept) {
    Ints placed = {};
    for (Size place = 0; place < kept; ++place) {
      placed |= cost < costs[place];
      Floats old_cost = costs[place];
      Ints old_id = ids[place];
      costs[place] = placed ? cost : old_cost, cost = placed ? old_cost : cost;
      ids[place] = placed ? id : old_id, id = placed ? old_id : id;
    }
  }
};

inline ffi::Error run(ffi::ThreadPool pool, ffi::AnyBuffer centroids, ffi::AnyBuffer vectors,
                      ffi::AnyBuffer used, ffi::Result<ffi::AnyBuffer> result) {
  Size clusters = centroids.dimensions()[0], dim = centroids.dimensions()[1];
  Size count = std::min<Size>(*elements<int32_t>(used), vectors.dimensions()[0]);
  Size kept = result->dimensions()[1], padded = round_up(clusters, kRows);
  std::vector<float> rows(padded * dim), halves(padded, kInfinity);
  std::copy_n(elements<float>(centroids), clusters * dim, rows.data());
  for (Size c = 0; c < clusters; ++c)
    halves[c] = std::inner_product(&rows[c * dim], &rows[c * dim] + dim, &rows[c * dim], 0.f) / 2;
  auto* ids = elements<int32_t>(*result);
  std::fill_n(ids, result->element_count(), 0);

  in_parallel(pool, divide_up(count, kVectors * kLanes), [&](Size task) {
    thread_local Scratch scratch;
    Floats* lanes = scratch.reserve<Floats>(kVectors * dim);
    Size first = task * kVectors * kLanes, own = std::min<Size>(kVectors * kLanes, count - first);
    into_lanes(elements<float>(vectors) + first * dim, own, dim, lanes, dim);
    Ranking rankings[kVectors];
    auto consider = [&rankings, kept, halves = halves.data()](Size c, Size v, Floats product) {
      Floats cost = halves[c] - product;
      if (any_less(cost, rankings[v].costs[kept - 1]))
        rankings[v].insert(cost, int(c) + Ints{}, kept);
    };
    Right right{reinterpret_cast<Words*>(lanes), divide_up(own, kLanes), dim};
    for (Size c = 0; c < clusters; c += kRows)
      multiply_rows<Float32, kRows, kVectors>({rows.data(), dim * 4}, c, right, 0, consider);
    for (Size n = 0; n < own; ++n)
      for (Size place = 0; place < kept; ++place)
        ids[(first + n) * kept + place] = rankings[n / kLanes].ids[place][n % kLanes];
  });
  return ffi::Error::Success();
}

}  // namespace centroids
