// All the blocks of a vision transformer, as `Block` in backbones/vit.py defines them.
//
// Each lane of a vector is a token. So norms, softmax and rounding never cross lanes, and the
// weights are read as they are stored.
#pragma once

#include <cmath>

#include "product.h"
#include "runtime.h"

namespace transformer {

constexpr int kHeadWidth = 64, kHiddenWidths = 4;
constexpr int kRows = kRegisters == 32 ? 8 : 4, kVectors = 3;
// Tokens that share one reading of the weights, and tokens that go through the blocks together.
constexpr int kGroupVectors = 96 / kLanes, kBatchTokens = 1100;

// The order of the arguments. Each part has three: kernel, bias and gain, or scale and bias.
enum Part { kQuery, kKey, kValue, kMerge, kFc1, kFc2, kNorm1, kNorm2, kParts };

struct Weights {
  const void* kernel;
  const float *bias, *gain;
};

struct Network {
  Weights parts[kParts];
  Size depth, width;
  bool tanh_gelu;
};

// A few vectors of tokens on one thread, with `width` features each.
template <class P>
class Group {
 public:
  Group(const Network& network, Size layer, Size vectors)
      : network_(network), layer_(layer), vectors_(vectors), width_(network.width) {
    thread_local Scratch scratch;
    values = scratch.reserve<Floats>(3 * kGroupVectors * width_);
    for (Size side : {0, 1})
      for (Size v = 0; v < vectors; ++v)
        inputs_[side][v].words = reinterpret_cast<Words*>(values) +
                                 (1 + side) * kGroupVectors * width_ + v * width_ / P::kPerWord;
  }

  // Make these the input on one of two sides, which lets one input outlast another.
  void take(int side, const Floats* features) {
    for (Size v = 0; v < vectors_; ++v) inputs_[side][v].pack(features + v * width_, width_);
  }

  void take_normalised(int side, const Floats* tokens, Part norm) {
    const float* scale = network_.parts[norm].gain + layer_ * width_;
    const float* bias = network_.parts[norm].bias + layer_ * width_;
    for (Size v = 0; v < vectors_; ++v, tokens += width_) {
      Floats mean = {}, spread = {};
      // In fours, since each sum has to wait for the one before.
      for (const Floats* x = tokens; x < tokens + width_; x += 4) mean += x[0] + x[1] + x[2] + x[3];
      mean /= float(width_);
      auto square = [mean](Floats x) { return (x - mean) * (x - mean); };
      for (const Floats* x = tokens; x < tokens + width_; x += 4)
        spread += square(x[0]) + square(x[1]) + square(x[2]) + square(x[3]);
      for (int lane = 0; lane < kLanes; ++lane)
        spread[lane] = 1 / std::sqrt(spread[lane] / width_ + 1e-6f);
      for (Size n = 0; n < width_; ++n)
        values[n] = (tokens[n] - mean) * spread * scale[n] + bias[n];
      inputs_[side][v].pack(values, width_);
    }
  }

  // By one square of a kernel: the perceptron's have several, which keeps its inputs in the cache.
  template <class Finish>
  void multiply(int side, Part part, Size square, const Finish& finish) {
    Size outputs = part == kFc1 ? kHiddenWidths * width_ : width_;
    Size inputs = part == kFc2 ? kHiddenWidths * width_ : width_;
    Size first = layer_ * outputs + (part == kFc1 ? square * width_ : 0);
    const Weights& weights = network_.parts[part];
    auto* kernel = static_cast<const typename P::Element*>(weights.kernel) + first * inputs;
    Left left{kernel + (part == kFc2 ? square * width_ : 0), Size(inputs * sizeof *kernel)};
    const float *bias = weights.bias + first, *gain = weights.gain + first;
    float biased = part != kFc2 || square == 0;
    const Packed<P>* input = inputs_[side];
    auto add_bias = [=](Size row, Size v, typename P::Sum sum) {
      Floats value = input[v].value(sum);
      if constexpr (std::is_same_v<P, Int8>) value *= gain[row];
      finish(row, v, value + biased * bias[row]);
    };
    Right right{input->words, vectors_, width_ / P::kPerWord};
    for (Size row = 0; row < width_; row += kRows)
      multiply_rows<P, kRows, kVectors>(left, row, right, 0, add_bias);
  }

  Floats* values;

 private:
  const Network& network_;
  Size layer_, vectors_, width_;
  Packed<P> inputs_[2][kGroupVectors];
};

// A few images' tokens, end to end. Dense layers multiply in precision P, and attention in A.
template <class P, class A>
class Batch {
 public:
  Batch(const Network& network, Size images, Size length)
      : network_(network),
        images_(images),
        length_(length),
        width_(network.width),
        vectors_(divide_up(images * length, kLanes)),
        stride_((vectors_ + 2) | 1) {
    thread_local Scratch scratch;
    Size each = stride_ * width_;
    tokens_ = scratch.reserve<Floats>(5 * each);
    mixed_ = tokens_ + each;
    queries_ = reinterpret_cast<Words*>(tokens_ + 2 * each);
    keys_ = queries_ + each;
    values_ = reinterpret_cast<typename A::Element*>(keys_ + each);
    // Padding is multiplied too, so it must be finite.
    for (Size n = 0; n < width_; ++n) {
      mixed_[(vectors_ - 1) * width_ + n] = Floats{};
      A::narrow(values_ + (n * stride_ + vectors_) * kLanes, Floats{});
    }
  }

  void read(const float* rows) { into_lanes(rows, images_ * length_, width_, tokens_, width_); }

  void write(float* rows) {
    for (Size token = 0; token < images_ * length_; ++token)
      for (Size n = 0; n < width_; ++n)
        *rows++ = tokens_[token / kLanes * width_ + n][token % kLanes];
  }

  void run_block(ffi::ThreadPool& pool, Size layer) {
    Size tiles = divide_up(vectors_, kVectors), heads = width_ / kHeadWidth;
    Size groups = round_up(divide_up(vectors_, kGroupVectors), pool.num_threads());
    groups = std::min(groups, tiles);
    auto in_groups = [&](auto step) {
      in_parallel(pool, groups, [&](Size number) {
        Size first = number * tiles / groups * kVectors;
        Size count = std::min((number + 1) * tiles / groups * kVectors, vectors_) - first;
        Group<P> group(network_, layer, count);
        (this->*step)(group, first, count);
      });
    };
    in_groups(&Batch::before_attention);
    in_parallel(pool, images_ * heads, [&](Size n) { attend(n / heads, n % heads); });
    in_groups(&Batch::after_attention);
  }

 private:
  void before_attention(Group<P>& group, Size first, Size count) {
    Size width = width_, steps = kHeadWidth / A::kPerWord;
    auto keep = [width, values = group.values](Size n, Size v, Floats x) {
      values[v * width + n] = x;
    };
    group.take_normalised(0, tokens_ + first * width, kNorm1);
    for (Part part : {kQuery, kKey, kValue}) {
      group.multiply(0, part, 0, keep);
      for (Size v = 0; v < count; ++v) {
        const Floats* features = group.values + v * width;
        if (part == kQuery)  // [head, vector, step]
          for (Size head = 0; head < width / kHeadWidth; ++head)
            Packed<A>{queries_ + (head * vectors_ + first + v) * steps}.pack(
                features + head * kHeadWidth, kHeadWidth);
        else if (part == kKey)  // [step, token]
          for (Size step = 0; step < width / A::kPerWord; ++step)
            keys_[step * stride_ + first + v] = A::word(features + step * A::kPerWord);
        else  // [feature, token]
          for (Size n = 0; n < width; ++n)
            A::narrow(values_ + (n * stride_ + first + v) * kLanes, features[n]);
      }
    }
  }

  void attend(Size image, Size head) {
    thread_local Scratch scratch;
    Size start = image * length_, stop = start + length_, padded = round_up(length_, kRows);
    Size steps = kHeadWidth / A::kPerWord, key_steps = divide_up(length_, A::kPerWord);
    Floats* logits = scratch.reserve<Floats>(2 * kVectors * padded);
    Words* shares = reinterpret_cast<Words*>(logits + kVectors * padded);
    Left keys{reinterpret_cast<uint32_t*>(keys_ + head * steps * stride_) + start, 4,
              stride_ * kVectorBytes};
    Left values{values_ + head * kHeadWidth * stride_ * kLanes + start,
                Size(stride_ * kLanes * sizeof *values_)};
    for (Size first = start / kLanes; first * kLanes < stop; first += kVectors) {
      Size count = std::min<Size>(kVectors, divide_up(stop, kLanes) - first);
      Right queries{queries_ + (head * vectors_ + first) * steps, count, steps};
      auto keep = [=](Size key, Size v, Floats logit) { logits[v * padded + key] = logit; };
      for (Size key = 0; key < length_; key += kRows)
        multiply_rows<A, kRows, kVectors>(keys, key, queries, 0, keep);
      Floats gains[kVectors], mixed[kVectors][kHeadWidth];
      for (Size v = 0; v < count; ++v)
        gains[v] = 1 / exponentiate(logits + v * padded, shares + v * key_steps);
      auto scale = [&](Size n, Size v, Floats sum) { mixed[v][n] = sum * gains[v]; };
      for (Size n = 0; n < kHeadWidth; n += kRows)
        multiply_rows<A, kRows, kVectors>(values, n, Right{shares, count, key_steps}, 0, scale);
      for (Size v = 0; v < count; ++v)
        write_lanes(mixed_ + (first + v) * width_ + head * kHeadWidth, mixed[v],
                    start - (first + v) * kLanes, stop - (first + v) * kLanes);
    }
  }

  // The softmax, but for its divisor, which is returned.
  Floats exponentiate(Floats* logits, Words* shares) const {
    constexpr float kScale = 0.125f, kInTwos = kScale * 1.44269504f;
    static_assert(kScale * kScale * kHeadWidth == 1);
    // In fours, since each step has to wait for the one before. The padding has no share, and
    // its words may run into the next vector's, which are written later.
    Size padded = round_up(length_, 4);
    std::fill(logits + length_, logits + padded, logits[0]);
    Floats highest = logits[0], total = {};
    for (const Floats* x = logits; x < logits + padded; x += 4)
      highest = larger(highest, larger(larger(x[0], x[1]), larger(x[2], x[3])));
    for (Size key = 0; key < padded; key += 4) {
      Floats x[4];
      UNROLLED (n, 4) {
        Floats below = logits[key + n] - highest;
        x[n] = A::kPerWord > 1 ? rough_exp2(below * kInTwos) : exponential(below * kScale);
      }
      if (key + 4 > length_)
        UNROLLED (n, 4) x[n] = key + n < length_ ? x[n] : Floats{};
      total += (x[0] + x[1]) + (x[2] + x[3]);
      UNROLLED (n, 4 / A::kPerWord) shares[key / A::kPerWord + n] = A::word(x + n * A::kPerWord);
    }
    return total;
  }

  // A vector's other lanes may be another image's, on another thread.
  static void write_lanes(Floats* to, const Floats* from, Size start, Size stop) {
    if (start <= 0 && stop >= kLanes) return void(std::copy_n(from, kHeadWidth, to));
    for (Size n = 0; n < kHeadWidth; ++n)
      for (Size lane = std::max<Size>(start, 0); lane < std::min<Size>(stop, kLanes); ++lane)
        reinterpret_cast<float*>(to + n)[lane] = from[n][lane];
  }

  void after_attention(Group<P>& group, Size first, Size) {
    Size width = width_;
    Floats *tokens = tokens_ + first * width, *hidden = group.values;
    auto add = [=](Size n, Size v, Floats x) { tokens[v * width + n] += x; };
    auto activate = [=, tanh = network_.tanh_gelu](Size n, Size v, Floats x) {
      // The two kinds of GELU differ by less than the rough one's error.
      if constexpr (std::is_same_v<P, Int8>)
        hidden[v * width + n] = rough_gelu(x);
      else
        hidden[v * width + n] = tanh ? tanh_gelu(x) : exact_gelu(x);
    };
    group.take(0, mixed_ + first * width);
    group.multiply(0, kMerge, 0, add);
    group.take_normalised(0, tokens, kNorm2);
    for (Size square = 0; square < kHiddenWidths; ++square) {
      group.multiply(0, kFc1, square, activate);
      group.take(1, hidden);
      group.multiply(1, kFc2, square, add);
    }
  }

  const Network& network_;
  // A row of keys or values is `stride_` vectors long: odd, so that rows share no sets of the
  // cache.
  Size images_, length_, width_, vectors_, stride_;
  Floats *tokens_, *mixed_;
  Words *queries_, *keys_;
  typename A::Element* values_;
};

template <class P, class A>
void run_blocks(ffi::ThreadPool& pool, const Network& network, ffi::AnyBuffer tokens,
                ffi::Span<const int64_t> kept, float* outputs) {
  Size images = tokens.dimensions()[0], length = tokens.dimensions()[1];
  Size together = std::max<Size>(1, kBatchTokens / length), each = length * network.width;
  for (Size image = 0; image < images; image += together) {
    Batch<P, A> batch(network, std::min(together, images - image), length);
    batch.read(elements<float>(tokens) + image * each);
    for (Size layer = 0; layer < network.depth; ++layer) {
      batch.run_block(pool, layer);
      for (Size n = 0; n < Size(kept.size()); ++n)
        if (kept[n] == layer) batch.write(outputs + (n * images + image) * each);
    }
  }
}

inline ffi::Error run(ffi::ThreadPool pool, ffi::AnyBuffer tokens, ffi::RemainingArgs weights,
                      ffi::Result<ffi::AnyBuffer> result, ffi::Span<const int64_t> kept,
                      bool tanh_gelu) {
  auto weight = [&](int number) { return *weights.get<ffi::AnyBuffer>(number); };
  Network network{{}, weight(0).dimensions()[0], tokens.dimensions()[2], tanh_gelu};
  for (int part = 0; part < kParts; ++part)
    network.parts[part] = {weight(3 * part).untyped_data(), elements<float>(weight(3 * part + 1)),
                           elements<float>(weight(3 * part + 2))};
#if defined(__AVX512BF16__)
  using Quickest = Bfloat16;
#else
  using Quickest = Float32;
#endif
  Size bytes = ffi::ByteWidth(weight(0).element_type());
  auto blocks = bytes == 4   ? run_blocks<Float32, Float32>
                : bytes == 2 ? run_blocks<Bfloat16, Bfloat16>
                             : run_blocks<Int8, Quickest>;
  blocks(pool, network, tokens, kept, elements<float>(*result));
  return ffi::Error::Success();
}

}  // namespace transformer
