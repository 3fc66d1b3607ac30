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
  constexpr Size kSlack = 4;
  Size finer = std::max<Size>(word_bits - cell_bits, 0), coarser = cell_bits + finer - word_bits;
  auto cell = [&](Size list) { return starts + (Size(words[list] >> finer) << coarser); };
  // A cell may hold several words. They are in order, so one's share of it is a good guess.
  auto guess = [&](Size list, Size words_further) {
    Size first = cell(list)[0], length = cell(list)[Size(1) << coarser] - first;
    return first + (length * (words[list] % (Size(1) << finer) + words_further) >> finer);
  };
  for (Size list = 0, lists = features * probes; list < lists; ++list) {
    // Most lists are short, so the wait is for memory, and each is fetched well ahead.
    __builtin_prefetch(cell(std::min(list + 24, lists - 1)));
    Size next = std::min(list + 8, lists - 1), from = std::max<Size>(guess(next, 0) - kSlack, 0);
    prefetch(codes + from,
             sizeof(*codes) * std::min<Size>(guess(next, 1) + 3 * kSlack - from, 128));
    uint64_t own = asked[list / probes], *heap = best + list / probes * kept;
    uint64_t lowest = uint64_t(words[list]) << (64 - word_bits),
             highest = lowest | ~0ull >> word_bits;
    Size first = cell(list)[0], stop = cell(list)[Size(1) << coarser], place = guess(list, 0);
    while (place > first && codes[place - 1] >= lowest) place = std::max(first, place - kSlack);
    int bound = heap[0] >> 56;
    for (; place < stop && codes[place] <= highest; ++place) {
      int distance = __builtin_popcountll(codes[place] ^ own);
      if (__builtin_expect(distance > bound, 1)) continue;
      uint64_t value = uint64_t(distance) << 56 | (first_place + place);
      if (value >= heap[0] || codes[place] < lowest) continue;
      if (allowed && !allowed[rows[place]]) continue;
      std::pop_heap(heap, heap + kept);
      heap[kept - 1] = value;
      std::push_heap(heap, heap + kept);
      bound = heap[0] >> 56;
    }
  }
}
