/* AITER's tuned and untuned tables, and the misses in a server's log. They are row-major, with weights as [N, K]. */
#include "library/base/numbers.h"
#include "tuner/workload/reader.h"

#include <string.h>
#include <strings.h>

/* Some tables give their types only in the file's name. The first match counts. */
static const struct quantisation {
    const char *in_name, *dtype, *scale;
} quantisations[] = {
    {"a4w4", "mxfp4", NULL},
    {"a8w8_blockscale", "fp8", "block"},
    {"a8w8", "int8", "row"},
};

static const struct quantisation *quantisation_of(const char *path) {
    const char *slash = strrchr(path, '/');
    for (int index = 0; index < RK_COUNT(quantisations); index++)
        if (strcasestr(slash ? slash : path, quantisations[index].in_name))
            return &quantisations[index];
    return NULL;
}

bool rk_is_aiter_table(const struct rk_reader *reader, const struct rk_draft *header) {
    static const char *const own[] = {"cu_num", "q_dtype_w", "bpreshuffle", "scaleAB"};
    if (rk_draft_get(header, "model_dim") && rk_draft_get(header, "inter_dim"))
        return true;
    if (!rk_draft_get(header, "m") || !rk_draft_get(header, "n") || !rk_draft_get(header, "k"))
        return false;
    for (int index = 0; index < RK_COUNT(own); index++)
        if (rk_draft_get(header, own[index]))
            return true;
    return header->count == 3 + (rk_draft_get(header, "b") != NULL) && quantisation_of(reader->source->name);
}

/* Copies the sizes, given as pairs of AITER's name and ours. A table's wrong number is an error, as in any CSV. */
static void copy_sizes(struct rk_reader *reader, const struct rk_draft *row, const char *const (*names)[2],
                       struct rk_draft *draft) {
    for (; (*names)[0]; names++) {
        const struct rk_field size = {(*names)[0], RK_INTEGER, 0, 1, INT32_MAX, NULL};
        const char *text = rk_draft_get(row, size.name);
        char digits[RK_FIELD_TEXT];
        int64_t value;
        rocke_error why;
        if (row->by_hand && !rk_field_parse(&size, rk_spelling_integer(text ? text : "", digits), &value, &why))
            rk_reader_fail(reader, "%s", why.message);
        rk_draft_set(draft, (*names)[1], text);
    }
}

static void read_gemm(struct rk_reader *reader, const char *format, const struct rk_draft *row, const char *table) {
    static const char *const sizes[][2] = {{"M", "m"}, {"N", "n"}, {"K", "k"}, {NULL, NULL}};
    struct rk_draft draft = {0};
    rk_draft_set(&draft, "family", "gemm");
    copy_sizes(reader, row, sizes, &draft);
    rk_draft_set(&draft, "layout", "rcr");
    rk_draft_set(&draft, "batch", rk_draft_get(row, "B"));
    rk_draft_set(&draft, "bias", rk_draft_get(row, "bias"));
    const struct quantisation *named = quantisation_of(table);
    const char *weights = rk_draft_get(row, "q_dtype_w"), *dtype = rk_draft_get(row, "dtype");
    const char *scale = rk_spelling_is_true(rk_draft_get(row, "scaleAB")) ? "tensor" : NULL;
    if (weights || (named && !dtype)) {
        dtype = weights ? weights : named->dtype;
        scale = named ? named->scale : "row";
        rk_draft_set(&draft, "out_dtype", "bf16");
        if (!weights)
            rk_reader_note(reader, "'%s' in the table's name was read as %s with bf16 output.", named->in_name, dtype);
    }
    rk_draft_set(&draft, "dtype", dtype);
    rk_draft_set(&draft, "out_dtype", rk_draft_get(row, "outdtype"));
    rk_draft_set(&draft, "out_dtype", rk_draft_get(row, "otype"));
    rk_draft_set(&draft, "scale_a", scale);
    rk_draft_set(&draft, "scale_b", scale);
    if (rk_spelling_is_true(rk_draft_get(row, "bpreshuffle")) || strcasestr(table, "bpreshuffle"))
        rk_reader_note(reader, "preshuffled weights are AITER's own layout; such rows are tuned with plain weights.");
    rk_reader_submit(reader, format, &draft);
}

/* "Silu" from "ActivationType.Silu". */
static const char *member_of(const char *text) {
    const char *point = text ? strrchr(text, '.') : NULL;
    return point ? point + 1 : text;
}

static void read_moe(struct rk_reader *reader, const char *format, const struct rk_draft *row) {
    static const char *const sizes[][2] = {{"token", "tokens"},     {"expert", "experts"},         {"topk", "top_k"},
                                           {"model_dim", "hidden"}, {"inter_dim", "intermediate"}, {NULL, NULL}};
    struct rk_draft draft = {0};
    rk_draft_set(&draft, "family", "moe");
    copy_sizes(reader, row, sizes, &draft);
    rk_draft_set(&draft, "dtype", rk_draft_get(row, "dtype"));
    const char *activation = member_of(rk_draft_get(row, "act_type")), *gated = rk_draft_get(row, "use_g1u1");
    const char *scaling = member_of(rk_draft_get(row, "q_type")), *weights = rk_draft_get(row, "q_dtype_w");
    if (activation && strcasecmp(activation, "silu") != 0)
        rk_draft_set(&draft, "activation", activation);
    if (scaling && strcasecmp(scaling, "no") != 0)
        rk_reader_skip(reader, format, NULL, "MoE with %.32s weights, scaled %.32s, is not supported",
                       weights ? rk_spelling_dtype(weights) : "quantised", scaling);
    else if (gated && !rk_spelling_is_true(gated))
        rk_reader_skip(reader, format, NULL, "MoE without a gate (use_g1u1 = 0) is not supported");
    else if (rk_spelling_is_true(rk_draft_get(row, "doweight_stage1")))
        rk_reader_skip(reader, format, NULL, "MoE with doweight_stage1 is not supported");
    else
        rk_reader_submit(reader, format, &draft);
}

void rk_read_aiter_row(struct rk_reader *reader, const struct rk_draft *row) {
    if (rk_draft_get(row, "model_dim") || rk_draft_get(row, "inter_dim"))
        read_moe(reader, "AITER table", row);
    else
        read_gemm(reader, "AITER table", row, reader->source->name);
}

/* As in "shape is M:64, N:4608, K:8192 dtype='torch.bfloat16', not found tuned config in /tmp/bf16_tuned_gemm.csv". */
bool rk_read_aiter_line(struct rk_reader *reader, char *line) {
    char *rest = strstr(line, "shape is ");
    if (!rest || !strstr(rest, "M:") || !strstr(rest, "K:"))
        return false;
    struct rk_draft row = {0};
    const char *table = "";
    for (char *word; (word = strsep(&rest, " ,\t"));) {
        char *text = strpbrk(word, ":=");
        if (strstr(word, ".csv")) {
            table = word;
        } else if (text) {
            *text++ = '\0';
            text += *text == '\'';
            text[strcspn(text, "'")] = '\0';
            if (!rk_draft_get(&row, word))
                rk_draft_set(&row, word, text);
        }
    }
    read_gemm(reader, "AITER server log", &row, table);
    return true;
}
