// The nearest codes in an inverted file, as `_scan` in engine/code_search.py.
// It reads mapped files of any length in place, so it is called directly and not through XLA.
#pragma once

#include <algorithm>

#include "lanes.h"

// Each of `best` is a max-heap of `kept` values: the distance in the top byte, and then the place.
// Without `allowed` every row is, which saves a wait for memory at each near code.
extern "C" void nearest_codes(const uint64_t* codes, const uint16_t* rows, const uint32_t* starts,
                              const bool* allowed, const uint64_t* asked, const uint32_t* words,
                              uint64_t* best, Size features, Size probes, Size kept, Size word_bits,
                              Size cell_bits, Size first_place) {
  Size finer = std::max<Size>(word_bits - cell_bits, 0), coarser = cell_bits + finer - word_bits;
  auto cell = [&](Size list) { return Size(words[list] >> finer) << coarser; };
  for (Size list = 0, lists = features * probes; list < lists; ++list) {
    // Most lists are short, so the wait is for memory, and each is fetched well ahead.
    __builtin_prefetch(starts + cell(std::min(list + 24, lists - 1)));
    const uint32_t* next = starts + cell(std::min(list + 8, lists - 1));
    prefetch(codes + next[0], sizeof(*codes) * std::min<Size>(next[1] - next[0] + 8, 128));
    uint64_t own = asked[list / probes], *heap = best + list / probes * kept;
    int bound = heap[0] >> 56;
    Size stop = starts[cell(list) + (Size(1) << coarser)];
    for (Size place = starts[cell(list)]; place < stop; ++place) {
      int distance = __builtin_popcountll(codes[place] ^ own);
      if (__builtin_expect(distance > bound, 1)) continue;
      uint64_t value = uint64_t(distance) << 56 | (first_place + place);
      if (value >= heap[0] || codes[place] >> (64 - word_bits) != words[list]) continue;
      if (allowed && !allowed[rows[place]]) continue;
      std::pop_heap(heap, heap + kept);
      heap[kept - 1] = value;
      std::push_heap(heap, heap + kept);
      bound = heap[0] >> 56;
    }
  }
}
