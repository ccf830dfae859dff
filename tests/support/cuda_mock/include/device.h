// CUDA's built-in names, for g++. It comes before the source of every kernel.
#pragma once
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include <initializer_list>
#include <type_traits>
#include <utility>

#define __device__
#define __host__
#define __global__
#define __constant__
#define __noinline__
#define __forceinline__ inline
#define __shared__ static  // one block runs at a time

struct Dim3 { unsigned x, y, z; };
extern "C" {  // from threads.cpp
extern Dim3 threadIdx, blockIdx, blockDim, gridDim;
extern unsigned long long exchange[1024];
void __syncthreads();
void __syncwarp(unsigned = 0);
}

template <class T> T from_lane(T value, int lane) {
  memcpy(&exchange[threadIdx.x], &value, sizeof value);
  __syncwarp();
  if (0 <= lane && lane < 32) memcpy(&value, &exchange[(threadIdx.x & ~31u) + lane], sizeof value);
  __syncwarp();
  return value;
}
template <class T> T __shfl_xor_sync(unsigned, T value, int bits, int = 32) { return from_lane(value, (threadIdx.x & 31) ^ bits); }
template <class T> T __shfl_up_sync(unsigned, T value, int by, int = 32) { return from_lane(value, int(threadIdx.x & 31) - by); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
inline float __int_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
template <class A, class B, class C = std::common_type_t<A, B>> C max(A a, B b) {
  if constexpr (std::is_floating_point_v<C>) return fmax(a, b); else return a > b ? a : b;
}
template <class A, class B, class C = std::common_type_t<A, B>> C min(A a, B b) {
  if constexpr (std::is_floating_point_v<C>) return fmin(a, b); else return a < b ? a : b;
}
template <class T> struct complex {  // CuPy's sources name it
  T a, b;
  T real() const { return a; }
  T imag() const { return b; }
};
namespace thrust { using ::complex; }

#include <cupy/math_constants.h>
#include <cupy/carray.cuh>

// The bytes of an array's distinct elements; 0 for any other parameter.
template <class T> long long bytes_of(const T&) { return 0; }
template <class T, int axes, bool c, bool i, int k> long long bytes_of(const CArray<T, axes, c, i, k>& array) {
  long long bytes = sizeof(T);
  if constexpr (axes > 0)
    for (int axis = 0; axis < axes; axis++) bytes *= array.strides()[axis] ? array.shape()[axis] : 1;
  return bytes;
}

// A kernel's parameters arrive as an array of pointers. This runs one thread or, given `sizes`, fills that with the
// bytes of the parameters themselves and then those of each one's array, and gives the number of parameters.
template <class... P, size_t... I> int enter(void (*kernel)(P...), void** at, long long* sizes, std::index_sequence<I...>) {
  if (!sizes) return kernel(*(P*)at[I]...), 0;
  sizes[0] = (((sizeof(P) + 7) / 8 * 8) + ...);
  ((sizes[I + 1] = bytes_of(*(P*)at[I])), ...);
  return sizeof...(P);
}
template <class... P> int enter(void (*kernel)(P...), void** at, long long* sizes) {
  return enter(kernel, at, sizes, std::index_sequence_for<P...>());
}
