// The loops of the quick SIFT, as pixels/blobs.py defines them.
// Pictures have any size and lie on the host, so these are called directly and not through XLA.
#pragma once

#include <cmath>

#include "runtime.h"

namespace blobs {

constexpr int kDirectionBins = 36, kDirectionSamples = 12, kSamples = 16, kCells = 4, kMargin = 3;
constexpr float kPi = 3.14159265f;

// A square in a picture: its centre, and one of its sides as a vector.
struct Square {
  float x, y, across, down;
};

struct Picture {
  const float* pixels;
  Size height, width;
};

// The last vector overlaps the one before, so no row shorter than a vector can be given.
template <class Step>
INLINE void along(Size width, const Step& step) {
  for (Size x = 0; x < width; x += kLanes) step(std::min(x, width - kLanes));
}

// Of (across, down), from 0 to 1. By Abramowitz and Stegun's formula 4.4.47, good to 1e-5.
INLINE Floats turns(Floats across, Floats down) {
  Floats x = absolute(across), y = absolute(down);
  Floats slope = smaller(x, y) / (larger(x, y) + 1e-20f), angle = filled(0.0208351f);
  for (float term : {-0.0851330f, 0.1801410f, -0.3302995f, 0.9998660f})
    angle = angle * slope * slope + term;
  Floats share = angle * slope / (2 * kPi);
  share = y > x ? 0.25f - share : share;
  share = across < 0 ? 0.5f - share : share;
  return down < 0 ? 1 - share : share;
}

// For each lane, a value that far between two neighbouring floats.
INLINE Floats between(const uint64_t* pairs, Floats share) {
  auto both = load<Vector<uint64_t>>(pairs);
  Floats first = Floats(__builtin_convertvector(both, Words));
  return first + (Floats(__builtin_convertvector(both >> 32, Words)) - first) * share;
}

// Each lane is a square. Calls `use(row, column, strength, turns)` for each gradient on its grid.
template <int Samples, class Use>
void each_gradient(const Picture* pyramid, const int32_t* levels, const Square* squares, Size count,
                   const Use& use) {
  const float* pixels[kLanes];
  Floats x, y, across, down, last_x, last_y, grid[2][Samples + 1];
  Ints width;
  for (int lane = 0; lane < kLanes; ++lane) {
    Size own = std::min<Size>(lane, count - 1);
    const Picture& picture = pyramid[levels[own]];
    pixels[lane] = picture.pixels, width[lane] = picture.width;
    last_x[lane] = picture.width - 1, last_y[lane] = picture.height - 1;
    x[lane] = squares[own].x, y[lane] = squares[own].y;
    across[lane] = squares[own].across, down[lane] = squares[own].down;
  }
  for (int row = 0; row <= Samples; ++row) {
    Floats *below = grid[row % 2], *above = grid[1 - row % 2];
    Floats rightward[Samples + 1], downward[Samples + 1];
    Ints starts[Samples + 1];
    for (int column = 0; column <= Samples; ++column) {
      float u = float(column) / Samples - 0.5f, v = float(row) / Samples - 0.5f;
      Floats at_x = smaller(last_x, larger(x + u * across - v * down, Floats{}));
      Floats at_y = smaller(last_y, larger(y + u * down + v * across, Floats{}));
      Ints left = __builtin_convertvector(smaller(at_x, last_x - 1), Ints);
      Ints top = __builtin_convertvector(smaller(at_y, last_y - 1), Ints);
      rightward[column] = at_x - __builtin_convertvector(left, Floats);
      downward[column] = at_y - __builtin_convertvector(top, Floats);
      starts[column] = top * width + left;
    }
    // A whole row is fetched first, since a vector is slow to read from stores that were just made.
    uint64_t pairs[Samples + 1][2][kLanes];
    for (int lane = 0; lane < kLanes; ++lane)
      UNROLLED (column, Samples + 1) {
        const float* upper = pixels[lane] + starts[column][lane];
        pairs[column][0][lane] = load<uint64_t>(upper);
        pairs[column][1][lane] = load<uint64_t>(upper + width[lane]);
      }
    for (int column = 0; column <= Samples; ++column) {
      Floats upper = between(pairs[column][0], rightward[column]);
      below[column] =
          upper + (between(pairs[column][1], rightward[column]) - upper) * downward[column];
    }
    for (int column = 0; row && column < Samples; ++column) {
      Floats falling = below[column + 1] - above[column];
      Floats rising = above[column + 1] - below[column];
      Floats dx = falling + rising, dy = falling - rising, strength = dx * dx + dy * dy;
      for (int lane = 0; lane < kLanes; ++lane) strength[lane] = std::sqrt(strength[lane]);
      use(row - 1, column, strength, turns(dx, dy));
    }
  }
}

}  // namespace blobs

// `taps` run from the middle outwards, and the edge is repeated beyond the picture.
extern "C" void blur(const float* from, float* to, const float* taps, Size height, Size width,
                     Size radius) {
  thread_local Scratch scratch;
  float* line = scratch.reserve<float>(width + 2 * (radius + kLanes)) + round_up(radius, kLanes);
  std::vector<const float*> rows(2 * radius + 1);
  for (Size y = 0; y < height; ++y, to += width) {
    for (Size n = -radius; n <= radius; ++n)
      rows[radius + n] = from + std::clamp<Size>(y + n, 0, height - 1) * width;
    blobs::along(width, [=, row = rows.data() + radius](Size x) {
      Floats sum = taps[0] * widened(row[0] + x);
      for (Size n = 1; n <= radius; ++n)
        sum += taps[n] * (widened(row[-n] + x) + widened(row[n] + x));
      store(line + x, sum);
    });
    std::fill_n(line - radius, radius, line[0]);
    std::fill_n(line + width, radius, line[width - 1]);
    blobs::along(width, [=](Size x) {
      Floats sum = taps[0] * widened(line + x);
      for (Size n = 1; n <= radius; ++n)
        sum += taps[n] * (widened(line + x - n) + widened(line + x + n));
      store(to + x, sum);
    });
  }
}

// Writes the rising places of the peaks of `second - third`, and returns their number.
extern "C" int32_t find_peaks(const float* first, const float* second, const float* third,
                              const float* fourth, const float* min_contrast, int32_t* places,
                              Size height, Size width) {
  using blobs::kMargin;
  thread_local Scratch scratch;
  float* sizes = scratch.reserve<float>(3 * width);
  int32_t count = 0;
  for (Size next = kMargin - 1; next <= height - kMargin; ++next) {
    blobs::along(width, [=](Size x) {
      Size at = next * width + x;
      store(sizes + next % 3 * width + x, absolute(widened(second + at) - widened(third + at)));
    });
    if (next <= kMargin) continue;
    Size y = next - 1, done = 0;
    blobs::along(width - 2 * kMargin, [&](Size start) {
      Size x = start + kMargin, at = y * width + x;
      Floats bound = filled(*min_contrast);
      UNROLLED (n, 9) bound = larger(bound, widened(sizes + n / 3 * width + x + n % 3 - 1));
      Floats middle = widened(second + at) - widened(third + at);
      Floats below = widened(first + at) - widened(second + at);
      Floats above = widened(third + at) - widened(fourth + at);
      Floats lead = smaller((middle - below) * middle, (middle - above) * middle);
      lead = absolute(middle) >= bound ? lead : Floats{};
      if (any_less(Floats{}, lead))
        for (Size lane = done - start; lane < kLanes; ++lane)
          places[count] = at + lane, count += lead[lane] > 0;
      done = start + kLanes;
    });
  }
  return count;
}

// `votes` start at zero, and `weights` are those of the grid's samples.
extern "C" void direction_votes(const blobs::Picture* pyramid, const int32_t* levels,
                                const blobs::Square* squares, const float* weights, float* votes,
                                Size count) {
  using namespace blobs;
  for (Size first = 0; first < count; first += kLanes) {
    Size some = std::min<Size>(kLanes, count - first);
    auto vote = [&](int row, int column, Floats strength, Floats share) {
      Ints bins = __builtin_convertvector(share * float(kDirectionBins), Ints) % kDirectionBins;
      strength *= weights[row * kDirectionSamples + column];
      for (Size lane = 0; lane < some; ++lane)
        votes[(first + lane) * kDirectionBins + bins[lane]] += strength[lane];
    };
    each_gradient<kDirectionSamples>(pyramid, levels + first, squares + first, some, vote);
  }
}

// `pooling` is [sample, cell]: what each sample adds to each cell, which is mostly nothing.
extern "C" void gradient_histograms(const blobs::Picture* pyramid, const int32_t* levels,
                                    const blobs::Square* squares, const float* pooling,
                                    float* histograms, Size count) {
  using namespace blobs;
  for (Size first = 0; first < count; first += kLanes) {
    Size some = std::min<Size>(kLanes, count - first);
    Floats sums[kCells * kCells][8] = {};
    auto add = [&](int row, int column, Floats strength, Floats share) {
      Floats parts[8];
      UNROLLED (n, 8) {
        Floats gap = n ? absolute(8 * share - float(n)) : 8 * smaller(share, 1 - share);
        parts[n] = larger(Floats{}, 1 - gap) * strength;
      }
      const float* weights = pooling + (row * kSamples + column) * kCells * kCells;
      for (int cell = 0; cell < kCells * kCells; ++cell)
        if (weights[cell] > 0)
          UNROLLED (n, 8) sums[cell][n] += weights[cell] * parts[n];
    };
    each_gradient<kSamples>(pyramid, levels + first, squares + first, some, add);
    for (Size lane = 0; lane < some; ++lane)
      for (auto& cell : sums)
        for (Floats& sum : cell) *histograms++ = sum[lane];
  }
}
