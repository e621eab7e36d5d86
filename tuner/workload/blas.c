/* Converts column-major BLAS calls. A column-major D = A B has the bytes of the row-major D' = B' A'. */
#include "tuner/workload/blas.h"

#include "core/base/numbers.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define AT(member) offsetof(struct blas_call, member)

/* Sorted, ignoring case. A key that leads to `unsupported` is a flag for a feature that GEMM lacks. */
static const struct key {
    const char *name;
    size_t offset;
} keys[] = {
    {"a_type", AT(matrix[BLAS_A].type)},
    {"activation", AT(torch_activation)},
    {"activation_type", AT(activation)},
    {"amaxD", AT(unsupported)},
    {"b_type", AT(matrix[BLAS_B].type)},
    {"batch", AT(batch)},
    {"batch_count", AT(batch)},
    {"batch_mode", AT(unsupported)},
    {"beta", AT(beta)},
    {"bias_type", AT(bias_type)},
    {"bias_vector", AT(bias)},
    {"c_type", AT(matrix[BLAS_C].type)},
    {"call_count", AT(calls)},
    {"compute_type", AT(compute)},
    {"d_type", AT(matrix[BLAS_D].type)},
    {"f", AT(function)},
    {"function", AT(function)},
    {"gradient", AT(unsupported)},
    {"grouped_gemm", AT(unsupported)},
    {"k", AT(k)},
    {"lda", AT(matrix[BLAS_A].ld)},
    {"ldb", AT(matrix[BLAS_B].ld)},
    {"ldc", AT(matrix[BLAS_C].ld)},
    {"ldd", AT(matrix[BLAS_D].ld)},
    {"m", AT(m)},
    {"math_mode", AT(math_mode)},
    {"n", AT(n)},
    {"precision", AT(precision)},
    {"r", AT(precision)},
    {"rocblas_function", AT(function)},
    {"scaleA", AT(matrix[BLAS_A].scale)},
    {"scaleAlpha_vector", AT(unsupported)},
    {"scaleB", AT(matrix[BLAS_B].scale)},
    {"scaleC", AT(unsupported)},
    {"scaleD", AT(unsupported)},
    {"sizek", AT(k)},
    {"sizem", AT(m)},
    {"sizen", AT(n)},
    {"stride_a", AT(matrix[BLAS_A].stride)},
    {"stride_b", AT(matrix[BLAS_B].stride)},
    {"stride_c", AT(matrix[BLAS_C].stride)},
    {"stride_d", AT(matrix[BLAS_D].stride)},
    {"swizzleA", AT(unsupported)},
    {"swizzleB", AT(unsupported)},
    {"transA", AT(matrix[BLAS_A].transpose)},
    {"transB", AT(matrix[BLAS_B].transpose)},
    {"transposeA", AT(matrix[BLAS_A].transpose)},
    {"transposeB", AT(matrix[BLAS_B].transpose)},
    {"use_e", AT(unsupported)},
};

static int compare_key(const void *name, const void *key) {
    return strcasecmp(name, ((const struct key *)key)->name);
}

void rk_blas_set(struct blas_call *call, const char *key, const char *text) {
    const struct key *found = bsearch(key, keys, RK_COUNT(keys), sizeof *keys, compare_key);
    if (!found)
        return;
    const char **member = (const char **)((char *)call + found->offset);
    /* Two threads wrote into one line. */
    call->garbled |= member == &call->m && call->m;
    if (member != &call->unsupported)
        *member = text;
    else if (rk_spelling_is_true(text))
        *member = found->name;
}

/* rocBLAS's profile may give the type only as a letter in the function's name. */
static const char *type_in_function(const char *function) {
    static const char *const types[][2] = {{"rocblas_hgemm", "fp16"},
                                           {"rocblas_sgemm", "fp32"},
                                           {"rocblas_dgemm", "fp64"},
                                           {"rocblas_cgemm", "f32_c"},
                                           {"rocblas_zgemm", "f64_c"}};
    for (int index = 0; function && index < RK_COUNT(types); index++)
        if (strncasecmp(function, types[index][0], strlen(types[index][0])) == 0)
            return types[index][1];
    return NULL;
}

static const char *type_of(const struct blas_call *call, enum blas_operand operand) {
    const char *type = call->matrix[operand].type;
    type = type ? type : call->precision ? call->precision : type_in_function(call->function);
    return type ? rk_spelling_dtype(type) : NULL;
}

struct input {
    const char *type, *scale;
    bool k_major;
};

/* False if the log's way of scaling or transposing is unknown. */
static bool describe_input(const struct blas_call *call, enum blas_operand operand, struct input *input) {
    static const char *const scales[][2] = {{"0", NULL},
                                            {"false", NULL},
                                            {"1", "tensor"},
                                            {"true", "tensor"},
                                            {"SCALAR_32F", "tensor"},
                                            {TORCH_SCALE, "tensor"},
                                            {"2", "row"},
                                            {"OUTER_VEC_32F", "row"},
                                            {"VEC128_32F", "block"},
                                            {"BLK128x128_32F", "block"},
                                            {"3", "mx"},
                                            {"1001", "mx"},
                                            {"VEC32_UE8M0", "mx"}};
    const struct blas_matrix *matrix = &call->matrix[operand];
    int mode = 0;
    while (matrix->scale && mode < RK_COUNT(scales) && !rk_same_word(matrix->scale, scales[mode][0]))
        mode++;
    bool transposed = rk_is_one_of(matrix->transpose, "T", "C");
    if (mode == RK_COUNT(scales) || (matrix->transpose && !transposed && !rk_same_word(matrix->transpose, "N")))
        return false;
    *input = (struct input){type_of(call, operand), scales[mode][1],
                            (transposed != matrix->row_major) == (operand == BLAS_A)};
    /* PyTorch logs MX scales as it does a tensor's. If either operand has 4 or 6 bits, both have MX scales. */
    bool beside_mx = strncmp(type_of(call, BLAS_A), "mx", 2) == 0 || strncmp(type_of(call, BLAS_B), "mx", 2) == 0;
    if (rk_same_word(input->scale, "mx") || (beside_mx && rk_same_word(matrix->scale, TORCH_SCALE))) {
        input->type = rk_same_word(input->type, "fp8")   ? "mxfp8"
                      : rk_same_word(input->type, "bf8") ? "mxbf8"
                                                         : input->type;
        input->scale = NULL;
    }
    bool rounds = (call->compute && (strcasestr(call->compute, "xf32") || strstr(call->compute, "TF32"))) ||
                  rk_spelling_is_true(call->math_mode);
    if (rounds && rk_same_word(input->type, "fp32"))
        input->type = "tf32";
    return true;
}

static bool reads_c(const struct blas_call *call) {
    return call->beta && (*call->beta == '?' || call->beta[strspn(call->beta, "-0.")]);
}

static bool differ(const char *a, const char *b) {
    return a && b && strcmp(a, b) != 0;
}

/* PyTorch's profile names a scaled call's bias type only if there is a bias. */
static bool adds_bias(const struct blas_call *call) {
    return rk_spelling_is_true(call->bias) || call->torch_activation ||
           (call->bias_type && rk_same_word(call->matrix[BLAS_A].scale, TORCH_SCALE));
}

/* Both return NULL if there is no such reason. */
static const char *why_unreadable(const struct blas_call *call) {
    if (call->garbled || !call->m || !call->n || !call->k)
        return "the line is cut off or garbled";
    if (!type_of(call, BLAS_A) || !type_of(call, BLAS_B) || !(type_of(call, BLAS_C) || type_of(call, BLAS_D)))
        return "the line does not give its element types";
    return NULL;
}

static const char *why_untunable(const struct blas_call *call) {
    const struct blas_matrix *c = &call->matrix[BLAS_C], *d = &call->matrix[BLAS_D];
    if (call->function && strcasestr(call->function, "batched") && !strcasestr(call->function, "strided"))
        return "batches as arrays of pointers are not supported";
    if (reads_c(call) && (differ(c->ld, d->ld) || differ(c->type, d->type) || c->row_major != d->row_major))
        return "a C that is stored otherwise than D is not supported";
    return NULL;
}

static void note_assumptions(struct rk_reader *reader, const struct blas_call *call, const char *out_type,
                             const char *scale) {
    if (call->beta && *call->beta == '?')
        rk_reader_note(reader, "beta is on the device in some calls, and was taken to be other than 0.");
    if (adds_bias(call) && call->bias_type && !rk_same_word(rk_spelling_dtype(call->bias_type), out_type))
        rk_reader_note(reader, "a bias is tuned in its output's type, which is not the logged one in some calls.");
    if (call->compute && (strstr(call->compute, "16") || rk_same_word(call->compute, "h")))
        rk_reader_note(reader, "calls with compute type %.32s are tuned with sums in fp32.", call->compute);
    if (rk_same_word(call->matrix[BLAS_A].scale, TORCH_SCALE) && rk_same_word(scale, "tensor"))
        rk_reader_note(reader, "PyTorch does not record which scales some calls have; one for each tensor was taken.");
}

static void set_batches(struct rk_raw_entry *raw, const struct blas_call *call,
                        const struct blas_matrix *const stored[3]) {
    static const char *const names[] = {"stride_a", "stride_b", "stride_c"};
    /* rocblas-bench ignores the count for a function without batches. */
    bool single = call->function && strcasestr(call->function, "gemm") && !strcasestr(call->function, "batched");
    if (!call->batch || rk_same_word(call->batch, "1") || single)
        return;
    rk_raw_set(raw, "batch", rk_same_word(call->batch, "0") ? "none" : call->batch);
    for (int index = 0; index < 3; index++)
        rk_raw_set(raw, names[index],
                   index < 2 && rk_same_word(stored[index]->stride, "0") ? "-1" : stored[index]->stride);
}

static void convert(struct rk_reader *reader, const char *format, const struct blas_call *call,
                    const struct input inputs[2]) {
    static const char *const layouts[2][2] = {{"crr", "ccr"}, {"rrr", "rcr"}};
    struct blas_matrix out = call->matrix[BLAS_D];
    out.ld = out.ld ? out.ld : call->matrix[BLAS_C].ld;
    out.stride = out.stride ? out.stride : call->matrix[BLAS_C].stride;
    const char *out_type = type_of(call, out.type || !call->matrix[BLAS_C].type ? BLAS_D : BLAS_C);
    enum blas_operand left = out.row_major ? BLAS_A : BLAS_B, right = out.row_major ? BLAS_B : BLAS_A;

    struct rk_raw_entry raw = {.column_major = !out.row_major};
    rk_raw_set(&raw, "family", "gemm");
    rk_raw_set(&raw, "calls", call->calls);
    rk_raw_set(&raw, "m", out.row_major ? call->m : call->n);
    rk_raw_set(&raw, "n", out.row_major ? call->n : call->m);
    rk_raw_set(&raw, "k", call->k);
    rk_raw_set(&raw, "dtype", inputs[left].type);
    rk_raw_set(&raw, "dtype_b", differ(inputs[left].type, inputs[right].type) ? inputs[right].type : NULL);
    if (call->fp8_unstated ||
        rk_spelling_omits_fp8_kind(call->matrix[BLAS_A].type ? call->matrix[BLAS_A].type : call->precision))
        rk_raw_set(&raw, "fp8_kind", "target");
    rk_raw_set(&raw, "out_dtype", rk_same_word(out_type, "tf32") ? "fp32" : out_type);
    rk_raw_set(&raw, "layout", layouts[inputs[left].k_major][inputs[right].k_major]);
    rk_raw_set(&raw, "lda", call->matrix[left].ld);
    rk_raw_set(&raw, "ldb", call->matrix[right].ld);
    rk_raw_set(&raw, "ldc", out.ld);
    rk_raw_set(&raw, "scale_a", inputs[left].scale);
    rk_raw_set(&raw, "scale_b", inputs[right].scale);
    rk_raw_set(&raw, "beta", reads_c(call) ? "1" : NULL);
    rk_raw_set(&raw, "bias", adds_bias(call) ? "1" : NULL);
    rk_raw_set(&raw, "activation", call->torch_activation);
    rk_raw_set(&raw, "activation", rk_same_word(call->activation, "swish") ? "silu" : call->activation);
    set_batches(&raw, call, (const struct blas_matrix *const[]){&call->matrix[left], &call->matrix[right], &out});
    int64_t before = reader->source->entries;
    rk_reader_submit(reader, format, &raw);
    if (reader->source->entries > before && !reader->latest.skipped)
        note_assumptions(reader, call, out_type, inputs[BLAS_A].scale);
}

void rk_blas_submit(struct rk_reader *reader, const char *format, const struct blas_call *call) {
    const char *function = call->function ? call->function : "matmul", *why;
    struct input inputs[2];
    if ((!strcasestr(function, "gemm") || strcasestr(function, "gemmt")) && !rk_same_word(function, "matmul"))
        rk_reader_skip(reader, format, call->calls, "%.64s is not a GEMM", function);
    else if ((why = why_unreadable(call)))
        rk_reader_skip_unreadable(reader, format, call->calls, why);
    else if ((why = why_untunable(call)))
        rk_reader_skip(reader, format, call->calls, "%s", why);
    else if (call->unsupported)
        rk_reader_skip(reader, format, call->calls, "a GEMM with %.64s is not supported", call->unsupported);
    else if (!describe_input(call, BLAS_A, &inputs[BLAS_A]) || !describe_input(call, BLAS_B, &inputs[BLAS_B]))
        rk_reader_skip(reader, format, call->calls, "this way of scaling or transposing A or B is not supported");
    else
        convert(reader, format, call, inputs);
}
