// WGSL's types and built-in functions, for lowered shaders. NVRTC compiles it with no other header.

typedef float f32;
typedef unsigned int u32;
typedef int i32;

#define BUILT_IN static __device__ __forceinline__

#ifdef __CUDACC__
BUILT_IN u32 halves_from_floats(f32 low, f32 high) {
    u32 halves;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(halves) : "f"(low), "f"(high));
#else
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(halves) : "f"(low), "f"(high));
#endif
    return halves;
}

BUILT_IN f32 float_from_half(u32 half) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)half));
    return value;
}
#endif

template <class T, int N> struct alignas(sizeof(T) * (N == 3 ? 4 : N)) Vec {
    T entries[N];
    __device__ __forceinline__ T& operator[](u32 index) { return entries[index]; }
};

template <class T, int N> struct Array {
    T entries[N];
    __device__ __forceinline__ T& operator[](u32 index) { return entries[index]; }
};

// The body of a function that applies `entry`, an expression of i, to each component.
#define BY_COMPONENT(Result, entry) { \
    Vec<Result, N> result; \
    _Pragma("unroll") for (int i = 0; i < N; i++) result.entries[i] = entry; \
    return result; \
}

template <int N, class T> BUILT_IN Vec<T, N> splat(T value) BY_COMPONENT(T, value)

#define BINARY(op, Result) \
    template <class T, class U, int N> BUILT_IN Vec<Result, N> operator op(Vec<T, N> a, Vec<U, N> b) \
        BY_COMPONENT(Result, a.entries[i] op b.entries[i]) \
    template <class T, int N> BUILT_IN Vec<Result, N> operator op(Vec<T, N> a, T b) BY_COMPONENT(Result, a.entries[i] op b) \
    template <class T, int N> BUILT_IN Vec<Result, N> operator op(T a, Vec<T, N> b) BY_COMPONENT(Result, a op b.entries[i])

BINARY(+, T) BINARY(-, T) BINARY(*, T) BINARY(/, T) BINARY(%, T)
BINARY(&, T) BINARY(|, T) BINARY(^, T) BINARY(<<, T) BINARY(>>, T)
BINARY(==, bool) BINARY(!=, bool) BINARY(<, bool) BINARY(<=, bool) BINARY(>, bool) BINARY(>=, bool)

template <class T, int N> BUILT_IN Vec<T, N> operator-(Vec<T, N> a) BY_COMPONENT(T, -a.entries[i])
template <class T, int N> BUILT_IN Vec<T, N> operator~(Vec<T, N> a) BY_COMPONENT(T, ~a.entries[i])
template <int N> BUILT_IN Vec<bool, N> operator!(Vec<bool, N> a) BY_COMPONENT(bool, !a.entries[i])

template <class To, class T> BUILT_IN To convert_to(T a) { return To(a); }
template <class To, class T, int N> BUILT_IN Vec<To, N> convert_to(Vec<T, N> a) BY_COMPONENT(To, To(a.entries[i]))

BUILT_IN u32 to_bits(f32 a) { return __float_as_uint(a); }
BUILT_IN u32 to_bits(u32 a) { return a; }
BUILT_IN u32 to_bits(i32 a) { return u32(a); }
template <class To> BUILT_IN To from_bits(u32 a) { return To(a); }
template <> __device__ __forceinline__ f32 from_bits<f32>(u32 a) { return __uint_as_float(a); }
template <class To, class T> BUILT_IN To bits_as(T a) { return from_bits<To>(to_bits(a)); }
template <class To, class T, int N> BUILT_IN Vec<To, N> bits_as(Vec<T, N> a) BY_COMPONENT(To, bits_as<To>(a.entries[i]))

template <class T> BUILT_IN T select_of(T otherwise, T chosen, bool condition) { return condition ? chosen : otherwise; }
template <class T, int N> BUILT_IN Vec<T, N> select_of(Vec<T, N> otherwise, Vec<T, N> chosen, Vec<bool, N> condition)
    BY_COMPONENT(T, condition.entries[i] ? chosen.entries[i] : otherwise.entries[i])

// The deleted templates keep an integer from being taken for a float.
#define OF_FLOATS(name, result) \
    template <class T> __device__ void name(T) = delete; \
    BUILT_IN f32 name(f32 a) { return result; } \
    template <int N> BUILT_IN Vec<f32, N> name(Vec<f32, N> a) BY_COMPONENT(f32, name(a.entries[i]))

// Warp sums are a butterfly, after which every lane has the sum.
BUILT_IN f32 butterfly_sum(f32 a) {
    _Pragma("unroll") for (int distance = 16; distance > 0; distance /= 2) a += __shfl_xor_sync(0xffffffffu, a, distance);
    return a;
}

OF_FLOATS(abs_of, fabsf(a))
OF_FLOATS(exp_of, expf(a))
OF_FLOATS(log_of, logf(a))
OF_FLOATS(round_of, rintf(a))
OF_FLOATS(inverse_sqrt_of, rsqrtf(a))
OF_FLOATS(warp_sum, butterfly_sum(a))

#define EXTREME(name, of_floats, is_first) \
    BUILT_IN f32 name(f32 a, f32 b) { return of_floats(a, b); } \
    template <class T> BUILT_IN T name(T a, T b) { return a is_first b ? a : b; } \
    template <class T, int N> BUILT_IN Vec<T, N> name(Vec<T, N> a, Vec<T, N> b) BY_COMPONENT(T, name(a.entries[i], b.entries[i]))

EXTREME(max_of, fmaxf, >)
EXTREME(min_of, fminf, <)

template <class T> BUILT_IN T clamp_of(T a, T least, T most) { return min_of(max_of(a, least), most); }

BUILT_IN f32 fma_of(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
template <int N> BUILT_IN Vec<f32, N> fma_of(Vec<f32, N> a, Vec<f32, N> b, Vec<f32, N> c)
    BY_COMPONENT(f32, fmaf(a.entries[i], b.entries[i], c.entries[i]))

template <class T, int N> BUILT_IN T dot_of(Vec<T, N> a, Vec<T, N> b) {
    T sum = a.entries[0] * b.entries[0];
    _Pragma("unroll") for (int i = 1; i < N; i++) sum += a.entries[i] * b.entries[i];
    return sum;
}

BUILT_IN u32 packed_halves_of(Vec<f32, 2> a) { return halves_from_floats(a.entries[0], a.entries[1]); }
BUILT_IN Vec<f32, 2> unpacked_halves_of(u32 a) { return {{float_from_half(a & 0xffffu), float_from_half(a >> 16)}}; }

// f16 comes only in quads, which stay packed.
struct f16;
template <> struct alignas(8) Vec<f16, 4> { u32 pairs[2]; };

template <> __device__ __forceinline__ Vec<f16, 4> convert_to<f16>(Vec<f32, 4> a) {
    return {{halves_from_floats(a.entries[0], a.entries[1]), halves_from_floats(a.entries[2], a.entries[3])}};
}

template <> __device__ __forceinline__ Vec<f32, 4> convert_to<f32>(Vec<f16, 4> a) {
    Vec<f32, 2> first = unpacked_halves_of(a.pairs[0]), second = unpacked_halves_of(a.pairs[1]);
    return {{first.entries[0], first.entries[1], second.entries[0], second.entries[1]}};
}
