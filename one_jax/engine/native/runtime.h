// What every kernel needs from its caller: XLA's buffers and threads, and memory to work in.
#pragma once

#include <atomic>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "lanes.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

template <class Element>
Element* elements(const ffi::AnyBuffer& buffer) {
  return static_cast<Element*>(buffer.untyped_data());
}

// In place of XLA's pool, for a kernel that is called directly.
struct OwnThreads {
  Size count;

  Size num_threads() const { return count; }

  template <class Work>
  void Schedule(Work work) const {
    try {
      std::thread(work).detach();
    } catch (const std::system_error&) {  // The caller then does this thread's share.
    }
  }
};

// Calls `task(0)` to `task(count - 1)`. Threads that are busy elsewhere are not waited for.
template <class Pool, class Task>
void in_parallel(Pool& pool, Size count, const Task& task) {
  struct Progress {
    std::atomic<Size> taken{0}, finished{0};
  };
  auto progress = std::make_shared<Progress>();
  auto work = [progress, count, &task] {
    for (Size number; (number = progress->taken++) < count; ++progress->finished) task(number);
  };
  for (Size helper = 1; helper < std::min(pool.num_threads(), count - progress->taken); ++helper)
    pool.Schedule(decltype(work)(work));
  work();
  while (progress->finished < count) std::this_thread::yield();
}

// Aligned memory, best `thread_local` on XLA's threads: fresh pages cost more than a small call.
class Scratch {
 public:
  template <class Element>
  Element* reserve(Size count) {
    Size lines = divide_up(count * sizeof(Element), kCacheLine);
    if (Size(lines_.size()) < lines) lines_.assign(lines, {});
    return reinterpret_cast<Element*>(lines_.data());
  }

 private:
  struct alignas(kCacheLine) Line {
    char bytes[kCacheLine];
  };
  std::vector<Line> lines_;
};
