/* AITER's tuned and untuned tables, and the misses in a server's log. They are row-major, with weights as [N, K]. */
#include "core/base/numbers.h"
#include "tuner/workload/reader.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Some tables give their types only in the file's name. The first match counts. */
static const struct quantisation {
    const char *in_name, *dtype, *scale;
} quantisations[] = {
    {"a4w4", "mxfp4", NULL},
    {"a8w8_blockscale", "FP8", "block"},
    {"a8w8", "int8", "row"},
};

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const struct quantisation *quantisation_of(const char *path) {
    for (int index = 0; index < RK_COUNT(quantisations); index++)
        if (strcasestr(base_name(path), quantisations[index].in_name))
            return &quantisations[index];
    return NULL;
}

/* The arch that stands in a text such as "gfx942:xnack-" or "tuned_gfx950.csv"; NULL if the catalog lacks it. */
static const struct rk_arch *arch_in(const char *text) {
    char name[RK_FIELD_TEXT] = "";
    text = text ? strcasestr(text, "gfx") : NULL;
    for (size_t at = 0; text && isalnum((unsigned char)text[at]) && at + 1 < sizeof name; at++)
        name[at] = (char)tolower((unsigned char)text[at]);
    return rk_arch_find(name);
}

/* AITER's plain "fp8" is the kind of the GPU that it runs on, which a row or the table's name may give. */
static const char *type_on_arch(const char *dtype, const struct rk_raw_entry *row, const char *table) {
    bool e5m2 = rk_same_word(dtype, "bf8");
    if (!e5m2 && !rk_same_word(dtype, "fp8"))
        return dtype;
    const struct rk_arch *arch = arch_in(rk_raw_get(row, "gfx") ? rk_raw_get(row, "gfx") : base_name(table));
    if (!arch)
        return e5m2 ? "e5m2" : "e4m3";
    return rk_fp8_kind_of_arch(arch) == RK_FP8_OCP ? dtype : e5m2 ? "bf8_fnuz" : "fp8_fnuz";
}

bool rk_is_aiter_table(const struct rk_reader *reader, const struct rk_raw_entry *header) {
    if (rk_raw_get(header, "model_dim") && rk_raw_get(header, "inter_dim"))
        return true;
    if (!rk_raw_get(header, "m") || !rk_raw_get(header, "n") || !rk_raw_get(header, "k"))
        return false;
    for (int index = 0; index < header->count; index++)
        if (rk_is_one_of(header->pairs[index].name, "cu_num", "q_dtype_w", "bpreshuffle", "scaleAB", "libtype"))
            return true;
    bool bare = header->count == 3 + (rk_raw_get(header, "b") != NULL) + (rk_raw_get(header, "gfx") != NULL);
    return (bare || rk_raw_get(header, "splitK")) && quantisation_of(reader->source->name);
}

/* Copies the sizes, given as pairs of AITER's name and ours. What is no number is an error, as in any CSV. */
static void copy_sizes(struct rk_reader *reader, const struct rk_raw_entry *row, const char *const (*names)[2],
                       struct rk_raw_entry *raw) {
    for (; (*names)[0]; names++) {
        const struct rk_field size = {(*names)[0], RK_INTEGER, 0, INT32_MIN, INT32_MAX, NULL};
        const char *text = rk_raw_get(row, size.name);
        char digits[RK_FIELD_TEXT];
        int64_t value;
        rocke_error why;
        if (row->is_handwritten && !rk_field_parse(&size, rk_spelling_integer(text ? text : "", digits), &value, &why))
            rk_reader_fail(reader, "%s", why.message);
        rk_raw_set(raw, (*names)[1], text);
    }
}

static void read_gemm(struct rk_reader *reader, const char *format, const struct rk_raw_entry *row, const char *table) {
    static const char *const sizes[][2] = {{"M", "m"}, {"N", "n"}, {"K", "k"}, {NULL, NULL}};
    struct rk_raw_entry raw = {0};
    rk_raw_set(&raw, "family", "gemm");
    copy_sizes(reader, row, sizes, &raw);
    rk_raw_set(&raw, "layout", "rcr");
    rk_raw_set(&raw, "batch", rk_raw_get(row, "B"));
    rk_raw_set(&raw, "bias", rk_raw_get(row, "bias"));
    const struct quantisation *named = quantisation_of(table);
    const char *weights = rk_raw_get(row, "q_dtype_w"), *dtype = rk_raw_get(row, "dtype");
    const char *scale = rk_spelling_is_true(rk_raw_get(row, "scaleAB")) ? "tensor" : NULL;
    if (weights || (named && !dtype)) {
        dtype = weights ? weights : named->dtype;
        scale = named ? named->scale : "row";
        /* Without block scales, "a8w8" stands for int8 and FP8 alike. */
        if (!weights && strcmp(dtype, "int8") == 0 && rk_fp8_kind_of_dtype(reader->options.dtype))
            dtype = NULL;
        rk_raw_set(&raw, "out_dtype", "bf16");
        if (!weights && dtype)
            rk_reader_note(reader, "'%s' in the table's name was read as %s with bf16 output.", named->in_name, dtype);
    } else if (!dtype && !reader->options.dtype) {
        dtype = strcasestr(base_name(table), "bf16") ? "bf16" : NULL;
        if (!dtype)
            rk_reader_note(reader, "some rows give no type, nor does their table's name; --dtype sets it.");
    }
    if (strcasestr(base_name(table), "mxscale"))
        rk_reader_note(reader, "the E8M0 block scales of an mxscale table are tuned as floats.");
    rk_raw_set(&raw, "dtype", type_on_arch(dtype, row, table));
    rk_raw_set(&raw, "out_dtype", rk_raw_get(row, "outdtype"));
    rk_raw_set(&raw, "out_dtype", rk_raw_get(row, "otype"));
    rk_raw_set(&raw, "scale_a", scale);
    rk_raw_set(&raw, "scale_b", scale);
    if (rk_spelling_is_true(rk_raw_get(row, "bpreshuffle")) || strcasestr(table, "bpreshuffle"))
        rk_reader_note(reader, "rows with preshuffled weights are tuned with plain ones, as rcr.");
    rk_reader_submit(reader, format, &raw);
}

/* "Silu" from "ActivationType.Silu". */
static const char *member_of(const char *text) {
    const char *point = text ? strrchr(text, '.') : NULL;
    return point ? point + 1 : text;
}

static bool same_type(const char *a, const char *b) {
    return !a || !b || strcasecmp(rk_spelling_dtype(a), rk_spelling_dtype(b)) == 0;
}

/* Our MoE takes one type throughout, or FP8 with a scale for each tensor and bf16 output. NULL for anything else. */
static const char *moe_type(const struct rk_raw_entry *row, const char *scaling) {
    const char *out = rk_raw_get(row, "dtype"), *weights = rk_raw_get(row, "q_dtype_w");
    if (!scaling || strcasecmp(scaling, "no") == 0)
        return !same_type(out, weights) ? NULL : out ? out : "";
    bool fits = strcasecmp(scaling, "per_tensor") == 0 && same_type(out, "bf16") &&
                same_type(rk_raw_get(row, "q_dtype_a"), weights);
    return fits ? weights : NULL;
}

static void read_moe(struct rk_reader *reader, const char *format, const struct rk_raw_entry *row) {
    static const char *const sizes[][2] = {{"token", "tokens"},     {"expert", "experts"},         {"topk", "top_k"},
                                           {"model_dim", "hidden"}, {"inter_dim", "intermediate"}, {NULL, NULL}};
    struct rk_raw_entry raw = {0};
    rk_raw_set(&raw, "family", "moe");
    copy_sizes(reader, row, sizes, &raw);
    const char *activation = member_of(rk_raw_get(row, "act_type")), *gated = rk_raw_get(row, "use_g1u1");
    const char *scaling = member_of(rk_raw_get(row, "q_type")), *weights = rk_raw_get(row, "q_dtype_w");
    const char *dtype = moe_type(row, scaling);
    rk_raw_set(&raw, "dtype", type_on_arch(dtype, row, reader->source->name));
    if (activation && strcasecmp(activation, "silu") != 0)
        rk_raw_set(&raw, "activation", activation);
    if (!dtype)
        rk_reader_skip(reader, format, NULL, "MoE of %.32s with %.32s weights, scaled %.32s, is not supported",
                       rk_raw_get(row, "dtype") ? rk_spelling_dtype(rk_raw_get(row, "dtype")) : "any type",
                       weights ? rk_spelling_dtype(weights) : "quantised", scaling ? scaling : "No");
    else if (gated && !rk_spelling_is_true(gated))
        rk_reader_skip(reader, format, NULL, "MoE without a gate (use_g1u1 = 0) is not supported");
    else if (rk_spelling_is_true(rk_raw_get(row, "doweight_stage1")))
        rk_reader_skip(reader, format, NULL, "MoE with doweight_stage1 is not supported");
    else
        rk_reader_submit(reader, format, &raw);
}

void rk_read_aiter_row(struct rk_reader *reader, const struct rk_raw_entry *row) {
    if (rk_raw_get(row, "model_dim") || rk_raw_get(row, "inter_dim"))
        read_moe(reader, "AITER table", row);
    else
        read_gemm(reader, "AITER table", row, reader->source->name);
}

/* As in "shape is M:64, N:4608, K:8192 dtype='torch.bfloat16', not found tuned config in /tmp/bf16_tuned_gemm.csv". */
bool rk_read_aiter_line(struct rk_reader *reader, char *line) {
    char *rest = strstr(line, "shape is ");
    if (!rest || !strstr(rest, "M:") || !strstr(rest, "K:"))
        return false;
    struct rk_raw_entry row = {0};
    const char *table = "", *gfx = strstr(rest, "on gfx = ");
    rk_raw_set(&row, "gfx", gfx ? gfx + strlen("on gfx = ") : NULL);
    rk_raw_set(&row, "dtype", strstr(rest, "dtype is bf16") ? "bf16" : NULL);
    for (char *word; (word = strsep(&rest, " ,\t"));) {
        char *text = strpbrk(word, ":=");
        if (strstr(word, ".csv")) {
            table = word;
        } else if (text) {
            *text++ = '\0';
            text += *text == '\'';
            text[strcspn(text, "'")] = '\0';
            if (!rk_raw_get(&row, word))
                rk_raw_set(&row, word, text);
        }
    }
    read_gemm(reader, "AITER server log", &row, table);
    return true;
}

/* As in "[fused_moe] using 2stage default for ('gfx942', 304, 16, 7168, 256, 257, 9, <ActivationType.Silu: 0>, ...)".
 * Older releases lack the arch, or the compute units too. */
bool rk_read_aiter_moe_line(struct rk_reader *reader, char *line) {
    static const char *const columns[] = {"token", "model_dim", "inter_dim", "expert", "topk",     "act_type",
                                          "dtype", "q_dtype_a", "q_dtype_w", "q_type", "use_g1u1", "doweight_stage1"};
    enum { SIZES = 5, MAX_ITEMS = 32 };
    char *rest = strstr(line, "[fused_moe] using ");
    if (!rest || !(rest = strstr(rest, " for (")))
        return false;
    rest += strlen(" for (");
    bool closed = strchr(rest, ')');
    rest[strcspn(rest, ")")] = '\0';
    const char *items[MAX_ITEMS];
    int count = 0, sizes_end = 0;
    for (char *item; count < MAX_ITEMS && (item = strsep(&rest, ",")); count++) {
        item += strspn(item, " '<");
        item[strcspn(item, "':")] = '\0';
        items[count] = item;
        if (sizes_end == count && (*item == '-' || isdigit((unsigned char)*item) || (!count && *item == 'g')))
            sizes_end++;
    }
    int first = sizes_end - SIZES;
    if (!closed || first < 0 || first > 2 || count - first < RK_COUNT(columns) - 1) {
        rk_reader_skip_unreadable(reader, "AITER server log", NULL, "the line is cut off or garbled");
        return true;
    }
    struct rk_raw_entry row = {0};
    rk_raw_set(&row, "gfx", *items[0] == 'g' ? items[0] : NULL);
    for (int index = 0; index < RK_COUNT(columns) && first + index < count; index++)
        rk_raw_set(&row, columns[index], items[first + index]);
    read_moe(reader, "AITER server log", &row);
    return true;
}
