/* A Hugging Face config.json: the problems of one forward pass on one tensor-parallel rank. */
#include "library/base/numbers.h"
#include "tuner/workload/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "Hugging Face config"
#define DEFAULT_TOKENS "1,16,256,4096"
enum { MAX_SIZE = 1 << 24, MAX_LAYERS = 4096, MAX_SIZES = 5 };

struct model {
    struct rk_reader *reader;
    const json_t *config;
    const char *type, *dtype;
    const char *weights, *scale; /* Of quantised linear layers; else NULL. */
    int64_t tp, hidden, layers, heads;
    int64_t tokens;
};

/* The value of the first of the keys, which are separated by spaces, that is not null; else `otherwise`. */
static int64_t size_of(const struct model *model, const char *keys, int64_t otherwise) {
    for (size_t length; (length = strcspn(keys, " ")); keys += length + (keys[length] == ' ')) {
        const json_t *json = json_object_getn(model->config, keys, length);
        if (!json || json_is_null(json))
            continue;
        double number = json_is_number(json) ? json_number_value(json) : -1;
        if (number >= 0 && number <= MAX_SIZE && number == (double)(int64_t)number)
            return (int64_t)number;
        rk_reader_fail(model->reader, "%.*s must be one whole number, without quotes, up to %d", (int)length, keys,
                       MAX_SIZE);
    }
    return otherwise;
}

static int64_t needed_size(const struct model *model, const char *keys) {
    int64_t size = size_of(model, keys, 0);
    if (!size)
        rk_reader_fail(model->reader, "%.*s is missing", (int)strcspn(keys, " "), keys);
    return rk_max(size, 1);
}

static const char *text_of(const json_t *object, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : otherwise;
}

static int64_t share_of(const struct model *model, int64_t size, const char *what) {
    if (size % model->tp)
        rk_reader_fail(model->reader, "--tp %" PRId64 " does not divide %s, %" PRId64, model->tp, what, size);
    return size / model->tp;
}

struct layer {
    struct rk_draft draft;
    char numbers[MAX_SIZES + 1][RK_FIELD_TEXT];
    int number_count;
};

static void set_number(struct layer *layer, const char *name, int64_t value) {
    char *text = layer->numbers[layer->number_count++];
    snprintf(text, RK_FIELD_TEXT, "%" PRId64, value);
    rk_draft_set(&layer->draft, name, text);
}

static void start_layer(const struct model *model, struct layer *layer, const char *family, const char *name,
                        int64_t calls) {
    *layer = (struct layer){0};
    rk_draft_set(&layer->draft, "family", family);
    rk_draft_set(&layer->draft, "class", name);
    rk_draft_set(&layer->draft, "dtype", model->dtype);
    set_number(layer, "calls", calls);
}

/* A layer whose quantised form cannot be tuned keeps the model's own type, as after dequantising. */
static void submit_weighted(const struct model *model, const struct layer *layer) {
    struct rk_draft quantised = layer->draft;
    rk_draft_set(&quantised, "dtype", model->weights);
    rk_draft_set(&quantised, "out_dtype", model->dtype);
    rk_draft_set(&quantised, "scale_a", model->scale);
    rk_draft_set(&quantised, "scale_b", model->scale);
    bool tunable = model->weights && rk_draft_is_tunable(model->reader, &quantised);
    if (model->weights && !tunable && rk_draft_is_tunable(model->reader, &layer->draft))
        rk_reader_note(model->reader,
                       "%s layers with the model's %.32s weights cannot be tuned, and are given in %.32s.",
                       rk_draft_get(&layer->draft, "family"), model->weights, model->dtype);
    rk_reader_submit(model->reader, FORMAT, tunable ? &quantised : &layer->draft);
}

enum { QUANTISED = 1, BIASED = 2 };

static void add_linear(const struct model *model, const char *name, int64_t n, int64_t k, int64_t calls, int flags) {
    if (!calls || !n || !k)
        return;
    struct layer layer;
    start_layer(model, &layer, "gemm", name, calls);
    set_number(&layer, "m", model->tokens);
    set_number(&layer, "n", n);
    set_number(&layer, "k", k);
    rk_draft_set(&layer.draft, "bias", flags & BIASED ? "1" : NULL);
    if (flags & QUANTISED)
        submit_weighted(model, &layer);
    else
        rk_reader_submit(model->reader, FORMAT, &layer.draft);
}

static bool has_rms_norm(const struct model *model) {
    return json_object_get(model->config, "rms_norm_eps");
}

static void add_norm(const struct model *model, const char *name, int64_t rows_a_token, int64_t cols, int64_t calls,
                     bool residual) {
    struct layer layer;
    start_layer(model, &layer, "norm", name, calls);
    set_number(&layer, "rows", model->tokens * rows_a_token);
    set_number(&layer, "cols", cols);
    rk_draft_set(&layer.draft, "kind", has_rms_norm(model) ? "rmsnorm" : "layernorm");
    rk_draft_set(&layer.draft, "residual", residual ? "1" : NULL);
    rk_reader_submit(model->reader, FORMAT, &layer.draft);
}

static void add_attention(const struct model *model) {
    int64_t heads = share_of(model, model->heads, "the attention heads");
    int64_t shared = json_is_true(json_object_get(model->config, "multi_query")) ? 1 : model->heads;
    int64_t kv_heads = size_of(model, "num_key_value_heads", shared);
    /* With fewer key heads than ranks, each rank keeps a copy of one. */
    kv_heads = kv_heads < model->tp ? 1 : share_of(model, kv_heads, "num_key_value_heads");
    int64_t width = size_of(model, "head_dim", model->hidden / model->heads);
    bool biased =
        json_is_true(json_object_get(model->config, "attention_bias")) || strncmp(model->type, "qwen2", 5) == 0;
    add_linear(model, "qkv", (heads + 2 * kv_heads) * width, model->hidden, model->layers,
               QUANTISED | (biased ? BIASED : 0));
    add_linear(model, "attention_out", model->hidden, heads * width, model->layers, QUANTISED);
    if (strncmp(model->type, "qwen3", 5) == 0 || strncmp(model->type, "gemma3", 6) == 0) {
        add_norm(model, "q_norm", heads, width, model->layers, false);
        add_norm(model, "k_norm", kv_heads, width, model->layers, false);
    }
}

static void add_latent_attention(const struct model *model) {
    int64_t heads = share_of(model, model->heads, "the attention heads"), layers = model->layers;
    int64_t q_rank = size_of(model, "q_lora_rank", 0), kv_rank = needed_size(model, "kv_lora_rank");
    int64_t plain = needed_size(model, "qk_nope_head_dim"), rotary = size_of(model, "qk_rope_head_dim", 0);
    int64_t value = needed_size(model, "v_head_dim");
    add_linear(model, "qkv_down", q_rank + kv_rank + rotary, model->hidden, layers, QUANTISED);
    add_linear(model, "q_up", heads * (plain + rotary), q_rank ? q_rank : model->hidden, layers, QUANTISED);
    add_linear(model, "kv_up", heads * (plain + value), kv_rank, layers, QUANTISED);
    add_linear(model, "attention_out", model->hidden, heads * value, layers, QUANTISED);
    if (q_rank)
        add_norm(model, "q_norm", 1, q_rank, layers, false);
    add_norm(model, "kv_norm", 1, kv_rank, layers, false);
}

static void add_mlp(const struct model *model, const char *up, const char *down, int64_t width, int64_t calls) {
    if (!calls)
        return;
    bool gated = has_rms_norm(model) || strcmp(text_of(model->config, "hidden_act", ""), "silu") == 0;
    width = share_of(model, width, "the MLP's width");
    add_linear(model, up, gated ? 2 * width : width, model->hidden, calls, QUANTISED);
    add_linear(model, down, model->hidden, width, calls, QUANTISED);
}

static int64_t count_expert_layers(const struct model *model) {
    bool dense[MAX_LAYERS] = {0};
    const json_t *listed = json_object_get(model->config, "mlp_only_layers");
    for (size_t index = 0; index < json_array_size(listed); index++)
        dense[(uint64_t)json_integer_value(json_array_get(listed, index)) % MAX_LAYERS] = true;
    int64_t every = rk_max(size_of(model, "moe_layer_freq", 1), 1), count = 0;
    int64_t step = rk_max(size_of(model, "decoder_sparse_step interleave_moe_layer_step", 1), 1);
    for (int64_t layer = size_of(model, "first_k_dense_replace", 0); layer < model->layers; layer++)
        count += !dense[layer] && layer % every == 0 && (layer + 1) % step == 0;
    return count;
}

static void add_experts(const struct model *model, int64_t experts, int64_t calls) {
    int64_t width = needed_size(model, "moe_intermediate_size intermediate_size");
    add_linear(model, "router", experts, model->hidden, calls, 0);
    struct layer layer;
    start_layer(model, &layer, "moe", "experts", calls);
    set_number(&layer, "tokens", model->tokens);
    set_number(&layer, "experts", experts);
    set_number(&layer, "top_k", needed_size(model, "num_experts_per_tok experts_per_token"));
    set_number(&layer, "hidden", model->hidden);
    set_number(&layer, "intermediate", share_of(model, width, "an expert's width"));
    submit_weighted(model, &layer);
    int64_t shared = size_of(model, "n_shared_experts num_shared_experts", strncmp(model->type, "llama4", 6) == 0);
    add_mlp(model, "shared_up", "shared_down", size_of(model, "shared_expert_intermediate_size", shared * width),
            calls);
}

static void add_forward_pass(const struct model *model) {
    if (size_of(model, "kv_lora_rank", 0))
        add_latent_attention(model);
    else
        add_attention(model);
    int64_t experts = size_of(model, "num_local_experts num_experts n_routed_experts", 0);
    int64_t expert_layers = experts > 1 ? count_expert_layers(model) : 0;
    int64_t width = size_of(model, "intermediate_size_mlp intermediate_size ffn_dim ffn_hidden_size n_inner", 0);
    if (!width && has_rms_norm(model) && expert_layers < model->layers)
        needed_size(model, "intermediate_size");
    add_mlp(model, "mlp_up", "mlp_down", width ? width : 4 * model->hidden, model->layers - expert_layers);
    if (expert_layers)
        add_experts(model, experts, expert_layers);
    add_linear(model, "lm_head", rk_ceil_div(size_of(model, "vocab_size", 0), model->tp), model->hidden, 1, 0);
    /* Every norm but the first has a residual to add. */
    add_norm(model, "norm", 1, model->hidden, 1, false);
    add_norm(model, "add_norm", 1, model->hidden, 2 * model->layers, true);
}

static void read_types(struct model *model, const json_t *outer) {
    rocke_dtype preferred = model->reader->options.dtype;
    const char *dtype = rk_dtype_names[preferred ? preferred : ROCKE_BF16];
    dtype = text_of(outer, "torch_dtype", text_of(outer, "dtype", dtype));
    model->dtype = rk_spelling_dtype(text_of(model->config, "torch_dtype", text_of(model->config, "dtype", dtype)));
    const json_t *quantisation = json_object_get(outer, "quantization_config");
    quantisation = quantisation ? quantisation : json_object_get(model->config, "quantization_config");
    model->weights = text_of(quantisation, "quant_method", NULL);
    if (model->weights && strcmp(model->weights, "fp8") == 0)
        model->scale = json_array_size(json_object_get(quantisation, "weight_block_size")) ? "block" : "tensor";
    /* Other methods quantise only the weights, or only some layers, so no GEMM of one type stands for them. */
    if (model->weights && !model->scale) {
        rk_reader_note(model->reader, "the model is quantised by %.32s; its layers are given in %.32s.", model->weights,
                       model->dtype);
        model->weights = NULL;
    }
}

static void add_token_counts(struct model *model, const char *list) {
    for (const char *at = list; !model->reader->failed; at++) {
        char *end;
        model->tokens = strtoll(at, &end, 10);
        if (model->tokens < 1 || model->tokens > MAX_SIZE || (*end && *end != ',')) {
            rk_reader_fail(model->reader, "--tokens is '%.64s', but must be numbers from 1 to %d, as in 1,16,4096",
                           list, MAX_SIZE);
            return;
        }
        add_forward_pass(model);
        if (!*(at = end))
            return;
    }
}

static bool describes_layers(const json_t *config) {
    return json_object_get(config, "num_attention_heads") || json_object_get(config, "n_head");
}

bool rk_read_model(struct rk_reader *reader, const json_t *config) {
    struct model model = {.reader = reader, .config = json_object_get(config, "text_config")};
    if (model.config)
        rk_reader_note(reader, "only the language model, text_config, was read.");
    else if (describes_layers(config))
        model.config = config;
    else
        return false;
    model.type = text_of(model.config, "model_type", "");
    model.tp = rk_max(reader->options.tp, 1);
    model.hidden = needed_size(&model, "hidden_size n_embd d_model");
    model.heads = needed_size(&model, "num_attention_heads n_head");
    model.layers = needed_size(&model, "num_hidden_layers n_layer num_layers");
    if (model.layers > MAX_LAYERS)
        rk_reader_fail(reader, "the model has more than the limit of %d layers", MAX_LAYERS);
    read_types(&model, config);
    const char *tokens = reader->options.tokens ? reader->options.tokens : DEFAULT_TOKENS;
    rk_reader_note(reader, "calls are those of one forward pass on one rank, with --tp %" PRId64 " --tokens %.200s.",
                   model.tp, tokens);
    add_token_counts(&model, tokens);
    return true;
}
