// The library's entry points. calls.py declares their shapes, and nothing here checks them again.
#include "blobs.h"
#include "centroids.h"
#include "convolution.h"
#include "hamming.h"
#include "postings.h"
#include "scan.h"
#include "transformer.h"

using Array = ffi::AnyBuffer;

static auto threaded() { return ffi::Ffi::Bind().Ctx<ffi::ThreadPool>(); }
static auto of_three_arrays() { return threaded().Arg<Array>().Arg<Array>().Arg<Array>(); }

extern "C" int lanes() { return kLanes; }

XLA_FFI_DEFINE_HANDLER_SYMBOL(scan_tables, scan::by_tables, of_three_arrays().Ret<Array>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(scan_products, scan::by_products,
                              of_three_arrays().Arg<Array>().Ret<Array>().Attr<bool>("rounded"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(nearest_centroids, centroids::run, of_three_arrays().Ret<Array>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(winograd, convolution::run, of_three_arrays().Ret<Array>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(transformer_blocks, transformer::run,
                              threaded()
                                  .Arg<Array>()
                                  .RemainingArgs()
                                  .Ret<Array>()
                                  .Attr<ffi::Span<const int64_t>>("kept")
                                  .Attr<bool>("tanh_gelu"));
