/* Stands before an emulated kernel: what HIP's and CUDA's compilers provide, in terms of the runner's services. */
extern "C" {
#include "tests/emulator/runner/services.h"
}

template <class Arguments> static void call_kernel(void (*kernel)(Arguments), const void *arguments) {
    kernel(*(const Arguments *)arguments);
}

#define EXPORT_STEP(step, kernel)                        \
    extern "C" void step_##step(const void *arguments) { \
        call_kernel(kernel, arguments);                  \
    }

template <class Type> static assembly_operand operand(const Type &value) {
    return {(void *)&value, sizeof value};
}

template <class... Operands> static void assembly(const char *text, Operands... operands) {
    const assembly_operand list[] = {operands..., {}};
    emulate_assembly(text, list, sizeof...(operands));
}

static unsigned emulated_lds_address(const void *pointer) {
    return (const unsigned char *)pointer - dynamic_shared;
}

#ifdef __CUDA_ARCH__
struct emulated_triple {
    unsigned x, y, z;
};

template <class Real> __attribute__((noinline)) static Real add_unfused(Real a, Real b) {
    return a + b;
}

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define blockIdx __builtin_bit_cast(emulated_triple, emulated_position.group)
#define gridDim __builtin_bit_cast(emulated_triple, emulated_position.groups)
#define threadIdx __builtin_bit_cast(emulated_triple, emulated_position.thread)
#define __syncthreads emulate_barrier
#define __syncwarp() emulate_shuffle(0, -1)
#define __shfl_xor_sync(mask, value, distance)                                                    \
    __builtin_bit_cast(__typeof__(+(value)), emulate_shuffle(__builtin_bit_cast(unsigned, value), \
                                                             emulated_position.thread[0] % 32 ^ (distance)))
#define atomicAdd(sum, term) __atomic_fetch_add(sum, term, __ATOMIC_RELAXED)
#define atomicCAS __sync_val_compare_and_swap
#define __fadd_rn add_unfused<float>
#define __dadd_rn add_unfused<double>
#define __fdividef(a, b) ((a) / (b))
#define rsqrtf(x) (1 / __builtin_sqrtf(x))
#define __uint_as_float(bits) __builtin_bit_cast(float, bits)
#define __float_as_uint(value) __builtin_bit_cast(unsigned, value)
#define __cvta_generic_to_shared emulated_lds_address
#else
#ifdef __gfx942__
#define EMULATED_FNUZ 1
#else
#define EMULATED_FNUZ 0
#endif

/* The ways in which AMD's builtins take their operands: gfx11 and gfx12, CDNA, gfx1250, then narrow types. No modifier
 * is emulated.
 */
struct matrix_instruction {
    const char *name;

    template <class A, class B, class Sums>
    Sums operator()(A a, B b, Sums sums, matrix_options options = {EMULATED_FNUZ}) {
        emulate_matrix(name, operand(a), operand(b), operand(sums), options);
        return sums;
    }

    template <class A, class B, class Sums> Sums operator()(A a, B b, Sums sums, int cbsz, int abid, int blgp) {
        return cbsz || abid || blgp ? __builtin_trap(), sums : (*this)(a, b, sums);
    }

    template <class A, class B, class Sums>
    Sums operator()(bool negate_a, A a, bool negate_b, B b, short modifier, Sums sums, bool, bool) {
        return (*this)(a, b, sums, negate_a, negate_b, modifier);
    }

    template <class A, class B, class Sums> Sums operator()(A a, B b, short modifier, Sums sums, bool, bool) {
        return (*this)(a, b, sums, 0, 0, modifier);
    }

    template <class A, class B, class Sums>
    Sums operator()(bool signed_a, A a, bool signed_b, B b, Sums sums, bool, bool = false) {
        return (*this)(a, b, sums, !signed_a, !signed_b, 0);
    }

    template <class A, class B, class Sums>
    Sums operator()(A a, B b, Sums sums, int format_a, int format_b, int byte_a, unsigned scale_a, int byte_b,
                    unsigned scale_b) {
        return (*this)(a, b, sums,
                       matrix_options{0, {format_a, format_b}, {scale_a >> 8 * byte_a, scale_b >> 8 * byte_b}});
    }

    /* Two constant zeros stand for no scales. Those in registers are unsigned. */
    template <class A, class B, class Sums>
    Sums operator()(A a, B b, Sums sums, int format_a, int format_b, int, int scale_a, int, int scale_b) {
        return scale_a || scale_b ? __builtin_trap(), sums : (*this)(a, b, sums, format_a, format_b, 0, 127U, 0, 127U);
    }

    template <class A, class B, class Sums>
    Sums operator()(int format_a, A a, int format_b, B b, short modifier, Sums sums, int half_a, int type_a,
                    unsigned scale_a, int half_b, int type_b, unsigned scale_b, bool, bool) {
        if (modifier || half_a || type_a || half_b || type_b)
            __builtin_trap();
        return (*this)(a, b, sums, matrix_options{0, {format_a, format_b}, {scale_a, scale_b}});
    }
};

template <class Column> static Column amdgcn_ds_read_tr16_b64_v4i16(Column *address) {
    Column result;
    emulate_transposing_read(address, &result);
    return result;
}

/* The odd rows of `Row` lanes in `first` change places with the even rows in `second`. */
template <int Row> static auto swap_rows(unsigned first, unsigned second, bool, bool) {
    typedef unsigned pair __attribute__((ext_vector_type(2)));
    const unsigned lane = emulated_position.thread[0] % 64;
    const unsigned other_first = emulate_shuffle(first, lane ^ Row), other_second = emulate_shuffle(second, lane ^ Row);
    return lane & Row ? pair{other_second, second} : pair{first, other_first};
}

/* gfx950's conversion, which the host may lack. */
template <class Floats> static unsigned convert_to_bf16(Floats values) {
    unsigned both;
    assembly("cvt.rn.bf16x2.f32 %0, %1, %2", operand(both), operand((float)values[1]), operand((float)values[0]));
    return both;
}

#define __builtin_convertvector(floats, halves) convert_to_bf16(floats)

/* These only carry bits here, and the host may have no conversions for them. */
#define __bf16 unsigned short

#define amdgcn_workgroup_id_x() emulated_position.group[0]
#define amdgcn_workitem_id_x() emulated_position.thread[0]
#define amdgcn_implicitarg_ptr() emulated_position.groups /* The hidden arguments start with the grid. */
#define amdgcn_permlane16_swap swap_rows<16>
#define amdgcn_permlane32_swap swap_rows<32>
#define amdgcn_s_barrier emulate_barrier
#define amdgcn_s_waitcnt(counts) /* Kernels use the builtin for LDS accesses only, which take no time here. */
#define amdgcn_wave_barrier() emulate_shuffle(0, -1)
#define amdgcn_readfirstlane(value) emulate_shuffle(value, -1)
#define amdgcn_ds_bpermute(address, value) (int)emulate_shuffle(value, (address) / 4 % ARCH_WAVE)
#define amdgcn_tensor_load_to_lds(first, second, ...) \
    emulate_tensor_load((const unsigned *)&(first), (const unsigned *)&(second))
#define amdgcn_s_wait_tensorcnt(count) emulate_tensor_wait()
#define amdgcn_fence(...)
#define amdgcn_sched_barrier(mask)
#define amdgcn_cvt_pk_fp8_f32(low, high, old, is_upper) \
    ((old) | (emulate_fp8(low, EMULATED_FNUZ) | emulate_fp8(high, EMULATED_FNUZ) << 8) << 16 * (is_upper))
#define amdgcn_rcpf(x) (1 / (x))
#define amdgcn_exp2f __builtin_exp2f
#endif
