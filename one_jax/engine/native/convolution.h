// A 3x3 convolution by Winograd's F(2x2, 3x3), as `_winograd` in backbones/convolution.py.
//
// Each lane is a channel. A block of tiles is transformed, multiplied and transformed back while it
// is in the cache.
#pragma once

#include "product.h"
#include "runtime.h"

namespace convolution {

constexpr int kRows = 6, kVectors = kRegisters == 32 ? 4 : 2, kPlaces = 16, kBlockTiles = 48;

template <class P>
struct Layer {
  using Element = typename P::Element;
  const Element* inputs;  // [images, height, width, channels]
  const Words* kernels;   // [16, outputs / lanes, channels / per word]
  const float* bias;
  float* outputs;
  Size height, width, channels, features;

  struct Corner {
    Size image, y, x;
  };

  Size tiles_an_image() const { return divide_up(height, 2) * divide_up(width, 2); }

  Corner corner(Size tile) const {
    Size within = tile % tiles_an_image(), across = divide_up(width, 2);
    return {tile / tiles_an_image(), within / across * 2, within % across * 2};
  }

  // The pixel's number, or -1 if it is outside the picture.
  Size pixel(Corner at, int down, int right) const {
    Size y = at.y + down, x = at.x + right;
    return y < 0 || y >= height || x < 0 || x >= width ? -1 : (at.image * height + y) * width + x;
  }

  void transform(Size tile, Element* to, Size place_stride) const {
    Corner at = corner(tile);
    Size pixels[4][4];
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 4; ++j) pixels[i][j] = pixel(at, i - 1, j - 1);
    for (Size c = 0; c < channels; c += kLanes) {
      Floats rows[4][4];
      UNROLLED (i, 4) {
        Floats a[4];
        UNROLLED (j, 4)
          a[j] = pixels[i][j] < 0 ? Floats{} : P::widen(inputs + pixels[i][j] * channels + c);
        rows[i][0] = a[0] - a[2], rows[i][1] = a[1] + a[2];
        rows[i][2] = a[2] - a[1], rows[i][3] = a[1] - a[3];
      }
      UNROLLED (j, 4) {
        Floats both[4] = {rows[0][j] - rows[2][j], rows[1][j] + rows[2][j], rows[2][j] - rows[1][j],
                          rows[1][j] - rows[3][j]};
        UNROLLED (i, 4) P::narrow(to + (4 * i + j) * place_stride + c, both[i]);
      }
    }
  }

  void transform_back(Size tile, const Floats (*products)[kVectors], Size feature) const {
    Corner at = corner(tile);
    for (int v = 0; v < kVectors; ++v, feature += kLanes) {
      Floats rows[2][4], offset = load<Floats>(bias + feature);
      UNROLLED (j, 4) {
        rows[0][j] = products[j][v] + products[4 + j][v] + products[8 + j][v];
        rows[1][j] = products[4 + j][v] - products[8 + j][v] - products[12 + j][v];
      }
      UNROLLED (i, 2) {
        Floats* m = rows[i];
        Floats pair[2] = {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
        for (int j = 0; j < 2; ++j)
          if (Size to = pixel(at, i, j); to >= 0)
            store(outputs + to * features + feature, pair[j] + offset);
      }
    }
  }

  void run_block(Size first, Size count) const {
    thread_local Scratch for_tiles, for_products;
    // The extra line keeps the 16 places from sharing sets of the cache.
    Size place_stride = kBlockTiles * channels + kCacheLine, steps = channels / P::kPerWord;
    auto* tiles = for_tiles.reserve<Element>(kPlaces * place_stride);
    auto* products = for_products.reserve<Floats[kPlaces][kVectors]>(kBlockTiles);
    for (Size tile = 0; tile < count; ++tile)
      transform(first + tile, tiles + tile * channels, place_stride);
    const Words* kernel = kernels;
    for (Size feature = 0; feature < features; feature += kVectors * kLanes) {
      for (int place = 0; place < kPlaces; ++place) {
        Left left{tiles + place * place_stride, Size(channels * sizeof(Element))};
        Right right{kernel + (place * features + feature) / kLanes * steps, kVectors, steps};
        auto keep = [=](Size tile, Size v, Floats sum) { products[tile][place][v] = sum; };
        for (Size tile = 0; tile < count; tile += kRows)
          multiply_rows<P, kRows, kVectors>(left, tile, right, 0, keep);
      }
      for (Size tile = 0; tile < count; ++tile)
        transform_back(first + tile, products[tile], feature);
    }
  }
};

template <class P>
void run_layer(ffi::ThreadPool& pool, ffi::AnyBuffer x, ffi::AnyBuffer kernels, ffi::AnyBuffer bias,
               float* outputs) {
  auto shape = x.dimensions();
  Layer<P> layer{elements<typename P::Element>(x),
                 elements<Words>(kernels),
                 elements<float>(bias),
                 outputs,
                 shape[1],
                 shape[2],
                 shape[3],
                 bias.dimensions()[0]};
  Size tiles = shape[0] * layer.tiles_an_image(), blocks = divide_up(tiles, kBlockTiles);
  Size each = round_up(divide_up(tiles, blocks), kRows);
  in_parallel(pool, divide_up(tiles, each),
              [&](Size n) { layer.run_block(n * each, std::min(each, tiles - n * each)); });
}

inline ffi::Error run(ffi::ThreadPool pool, ffi::AnyBuffer x, ffi::AnyBuffer kernels,
                      ffi::AnyBuffer bias, ffi::Result<ffi::AnyBuffer> result) {
  auto layer = x.element_type() == ffi::F32 ? run_layer<Float32> : run_layer<Bfloat16>;
  layer(pool, x, kernels, bias, elements<float>(*result));
  return ffi::Error::Success();
}

}  // namespace convolution
