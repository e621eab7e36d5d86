/* A model's config.json. The layers expected are those that transformers builds, fused as servers fuse them;
 * against_transformers.py compares many more. */
#include "tests/tuner/workload/reading.h"
#include "tuner/workload/model.h"

#include <glob.h>
#include <stdlib.h>

/* A GEMM of 16 tokens: its calls, NxK and the rest. */
#define OF(calls, sizes, rest) #calls " 16x" #sizes " " rest "; "
#define PLAIN(calls, sizes) OF(calls, sizes, "bf16 rcr")
#define BIASED(calls, sizes) OF(calls, sizes, "bf16 rcr bias=1")
#define HEAD "1 16x1000x256 bf16 rcr"
#define LLAMA(rest) OF(4, 512x256, rest) OF(4, 256x256, rest) OF(4, 1408x256, rest) OF(4, 256x704, rest)
#define NEMOTRON      \
    PLAIN(2, 840x256) \
    PLAIN(2, 256x384) PLAIN(1, 8x256) PLAIN(1, 192x256) PLAIN(1, 256x192) PLAIN(1, 512x256) PLAIN(1, 256x256) HEAD
#define SIZES                                                                                                        \
    "'hidden_size': 256, 'num_attention_heads': 4, 'num_key_value_heads': 2, 'num_hidden_layers': 4, 'vocab_size': " \
    "1000, 'intermediate_size': 704"
#define SMALL "'model_type': 'llama', " SIZES
#define BY_TENSOR "fp8_fnuz rcr scale_a=tensor scale_b=tensor"
#define BY_ROW "fp8_fnuz rcr scale_a=row scale_b=row"
#define BY_BLOCK "fp8_fnuz rcr scale_a=block scale_b=block"

static const struct rk_workload_options sixteen = {.tokens = "16"};

/* In `members`, ' stands for ". */
static const char *write_json(const char *name, const char *members) {
    char text[2048];
    snprintf(text, sizeof text, "{%s}", members);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    return test_write(name, text);
}

static void the_samples_give_their_layers(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"gpt2", "gemm", BIASED(4, 768x256) BIASED(4, 256x256) BIASED(4, 1024x256) BIASED(4, 256x1024) HEAD, ""},
        {"gpt2", "norm", "1 16x256 layernorm bf16; 8 16x256 layernorm bf16 residual=1", ""},
        {"gpt-oss", "gemm", BIASED(4, 768x256) BIASED(4, 256x384) BIASED(4, 8x256) HEAD, ""},
        {"gpt-oss", "moe", "", "8x2x256x192: there is no kernel for biases and a clamped SwiGLU, nor for mxfp4"},
        {"gemma3", "gemm",
         PLAIN(4, 2048x320) PLAIN(4, 320x1024) PLAIN(4, 1408x320) PLAIN(4, 320x704) "1 16x262208x320 bf16 rcr", ""},
        {"gemma3", "norm",
         "4 64x256 rmsnorm bf16; 4 32x256 rmsnorm bf16; 9 16x320 rmsnorm bf16; 8 16x320 rmsnorm bf16 residual=1", ""},
        {"falcon", "gemm", PLAIN(4, 512x256) PLAIN(4, 256x256) PLAIN(4, 1024x256) PLAIN(4, 256x1024) HEAD, ""},
        {"qwen3-next", "gemm",
         PLAIN(3, 576x256) PLAIN(7, 8x256) PLAIN(3, 256x224) PLAIN(4, 160x256) PLAIN(4, 256x80) PLAIN(4, 1x256)
             PLAIN(1, 768x256) PLAIN(1, 256x256) HEAD,
         ""},
        {"qwen3-next", "moe", "4 16x8x2x256x96 bf16 uniform", ""},
        {"deepseek-v3.2", "gemm",
         PLAIN(4, 176x256) PLAIN(4, 192x96) PLAIN(4, 288x64) PLAIN(4, 256x160) PLAIN(1, 1408x256) PLAIN(1, 256x704)
             PLAIN(4, 288x96) PLAIN(4, 48x256) PLAIN(4, 6x256) PLAIN(3, 8x256) PLAIN(3, 224x256) PLAIN(3, 256x112) HEAD,
         ""},
        {"deepseek-v4", "gemm",
         PLAIN(4, 8x256) PLAIN(8, 224x256) PLAIN(4, 256x112) PLAIN(4, 512x96) OF(4, 80x256, "bf16 rcr batch=2")
             PLAIN(4, 256x160) PLAIN(1, 288x96) PLAIN(1, 192x256) PLAIN(1, 6x256) PLAIN(1, 512x256)
                 PLAIN(1, 1000x256) "1 16x256x256 bf16 rcr",
         "a clamped SwiGLU"},
        {"nemotron-h", "gemm", NEMOTRON,
         "(calls: 1), first at " SAMPLES
         "/models/nemotron-h.json: experts, 8x2x256x96: there is no kernel for ungated"},
        {"infinity", "gemm", NEMOTRON, ""},
        {"fp8-block", "gemm", LLAMA(BY_BLOCK) HEAD, ""},
        {"w8a8", "gemm", LLAMA(BY_ROW) HEAD, ""},
        {"awq", "gemm", "1 16x128256x8192 fp16 rcr",
         "qkv, 10240x8192: there is no kernel for int4 weights in groups of 128, with zero points"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, SAMPLES "/models/%s.json", cases[index][0]);
        check_file(path, "gfx942", &sixteen, cases[index][1], cases[index][2], cases[index][3]);
    }
}

static void ranks_share_the_layers(void **state) {
    (void)state;
    const struct rk_workload_options four = {.tp = 4, .tokens = "3"};
    /* One query head a rank and a copy of one key head, 20 wide; 1000 words in four shares. */
    check_file(
        write_json("w", SMALL ", 'head_dim': 20, 'torch_dtype': 'float16'"), NULL, &four, "gemm",
        "4 3x60x256 fp16 rcr; 4 3x256x20 fp16 rcr; 4 3x352x256 fp16 rcr; 4 3x256x176 fp16 rcr; 1 3x250x256 fp16 rcr",
        "--tp 4");
    /* A rank has a quarter of the Mamba heads and a copy of one group: 2 * (2 * 48 + 1) + 2 * 16. */
    check_command("rocke-tune shapes models/nemotron-h.json --tp 4 --tokens 3", 0, " 3x226x256 ", "8x2x256x24");
    check_command("rocke-tune shapes models/gpt2.json --tp 3", 2, "", "--tp 3 does not divide the attention heads, 4");
}

#define FLOAT8 "'num_bits': 8, 'type': 'float'"
#define GROUP(weights, inputs) \
    "'config_groups': {'g': {'targets': ['Linear'], 'weights': {" weights "}, 'input_activations': " inputs "}}"

static void quantised_layers_get_their_types(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"'quant_method': 'fp8'", LLAMA(BY_TENSOR) HEAD, ""},
        {"'quant_method': 'fp8', 'fmt': 'e5m2'", LLAMA("bf8_fnuz rcr scale_a=tensor scale_b=tensor") HEAD, ""},
        {"'quant_method': 'fbgemm_fp8'", LLAMA(BY_ROW) HEAD, ""},
        {"'quant_method': 'modelopt', 'quant_algo': 'FP8'", LLAMA(BY_TENSOR) HEAD, ""},
        {"'quant_method': 'quark', 'global_quant_config': {'weight': {'dtype': 'fp8_e4m3', 'qscheme': 'per_channel'}, "
         "'input_tensors': {'dtype': 'fp8_e4m3', 'qscheme': 'per_channel'}}",
         LLAMA(BY_ROW) HEAD, ""},
        {GROUP(FLOAT8 ", 'strategy': 'block', 'block_structure': [128, 128]",
               "{" FLOAT8 ", 'strategy': 'group', 'group_size': 128}"),
         LLAMA(BY_BLOCK) "1 16x1000x256 " BY_BLOCK, ""},
        {"'ignore': ['lm_head'], " GROUP("'num_bits': 4, 'type': 'float', 'group_size': 32", "null"),
         LLAMA("bf16 rcr dtype_b=mxfp4") HEAD, ""},
        {"'ignore': ['lm_head'], " GROUP(FLOAT8 ", 'strategy': 'channel'", "null"), HEAD,
         "float8 weights, scaled by row, with bf16 inputs"},
        {"'quant_method': 'fp8', 'weight_block_size': [64, 64]", HEAD, "there is no kernel for fp8 weights"},
        {"'quant_method': 'new'", HEAD, "there is no kernel for new weights"},
        {"'quant_method': 'fp8', 'ignored_layers': ['model.layers.0', 're:model.layers.\\\\d+.mlp.down', '*.o_proj', "
         "'up']",
         PLAIN(1, 512x256) PLAIN(4, 256x256) PLAIN(1, 1408x256) PLAIN(4, 256x704) OF(3, 512x256, BY_TENSOR)
             OF(3, 1408x256, BY_TENSOR) HEAD,
         ""},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        char members[1024];
        snprintf(members, sizeof members, SMALL ", 'quantization_config': {%s}", cases[index][0]);
        check_file(write_json("w", members), "gfx942", &sixteen, "gemm", cases[index][1], cases[index][2]);
    }
    write_json("hf_quant_config.json", "'quantization': {'quant_algo': 'FP8'}");
    check_file(write_json("config.json", "'model_type': 'mixtral', " SIZES), "gfx942", &sixteen, "moe",
               "4 16x8x2x256x704 fp8_fnuz uniform", "hf_quant_config.json");
    check_file(write_json("w", "'model_type': 'mixtral', " SIZES
                               ", 'quantization_config': {'quant_method': 'fp8', 'weight_block_size': [128, 128]}"),
               "gfx942", &sixteen, "moe", "", "fp8 weights, scaled by block; --dtype bf16 tunes it unquantised");
}

static void the_dtype_option_is_applied(void **state) {
    (void)state;
    struct rk_workload_options options = {.tokens = "16", .dtype = ROCKE_FP8_FNUZ};
    check_file(SAMPLES "/models/fp8-block.json", "gfx950", &options, "gemm", LLAMA(BY_BLOCK) HEAD, "");
    options.scale_a = options.scale_b = "row";
    const char *plain = write_json("w", SMALL ", 'dtype': 'bfloat16'");
    check_file(plain, NULL, &options, "gemm", LLAMA(BY_ROW) HEAD, "--dtype fp8_fnuz was not applied");
    options = (struct rk_workload_options){.tokens = "16", .dtype = ROCKE_FP16};
    check_file(plain, NULL, &options, "gemm", LLAMA("fp16 rcr") "1 16x1000x256 fp16 rcr", "replaces the model's bf16");
    check_command("rocke-tune shapes models/awq.json --dtype fp16", 0, "16x10240x8192 fp16",
                  "given in fp16, as --dtype asks");
}

static void what_is_not_known_is_refused(void **state) {
    (void)state;
    check_command("rocke-tune shapes models/t5.json", 2, "", "model_type 't5' is not known; record its GEMMs instead");
    check_command("rocke-tune shapes models/gemma4-moe.json", 2, "", "model_type 'gemma4' is not known");
    check_command("rocke-tune shapes models/moe-layer-list.json", 2, "", "model_type 'mimo_v2_flash' is not known");
    static const char *const cases[][2] = {
        {SIZES, "without a model_type"},
        {"'model_type': 'decoder'", "'decoder' is not known"},
        {"'model_type': 'new', 'text_config': {" SMALL "}", "'new' is not known"},
        {"'model_type': 'llava', 'text_config': {'model_type': 'new'}", "'new' is not known"},
        {"'model_type': 'gemma3'", "needs a text_config"},
        {SMALL ", 'architectures': ['LlamaForCausalLMEagle3']", "architectures (LlamaForCausalLMEagle3) is not known"},
        {SMALL ", 'per_layer_config': {'1': {'intermediate_size': 8}}", "per_layer_config"},
        {"'model_type': 'gpt2', 'add_cross_attention': true", "add_cross_attention (true)"},
        {"'model_type': 'deepseek_v3', 'moe_layer_freq': [0, 1]", "moe_layer_freq ([0, 1])"},
        {"'model_type': 'qwen3_next', 'layer_types': ['full_attention']", "says nothing of layer 1"},
        {"'model_type': 'nemotron_h', 'hybrid_override_pattern': 'MX'", "hybrid_override_pattern (X)"},
        {"'model_type': 'llama', 'hidden_size': '64'", "hidden_size must be one whole number"},
        {"'model_type': 'llama', 'hidden_size': Infinity", "hidden_size must be one whole number"},
        {"'model_type': 'llama', 'num_attention_heads': 0", "a size is missing"},
        {"'model_type': 'llama', 'num_hidden_layers': 5000", "from 1 to 4096 layers"},
        {SMALL ", 'quantization_config': {'ignore': ['re:(?!a)']}", "no plain regular expression"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_workload workload = {0};
        rocke_error error;
        assert_false(rk_workload_read(&workload, write_json("w", cases[index][0]), NULL, &error));
        assert_int_equal(error.status, ROCKE_BAD_INPUT);
        assert_contains(error.message, cases[index][1]);
        rk_workload_free(&workload);
    }
    check_file(test_write("l", "{\"model_type\": \"llama\", \"step\": 1}\nrocblas-bench -f gemm -r s -m 1 -n 2 -k 3"),
               NULL, NULL, NULL, "1 2x1x3 fp32 rrr", "");
}

/* Also proves that every type's expressions compile. */
static void every_type_reads_with_its_defaults(void **state) {
    (void)state;
    rocke_error error;
    json_t *types = rk_model_types_load(&error), *type;
    assert_ok(types, error);
    const char *name;
    json_object_foreach(json_object_get(types, "types"), name, type) {
        char text[256];
        snprintf(text, sizeof text, "{\"model_type\": \"%s\", \"num_experts_per_tok\": 2}", name);
        struct rk_workload workload = {0};
        assert_ok(rk_workload_read_text(&workload, name, text, &sixteen, &error), error);
        assert_true(workload.entries.count >= 6);
        rk_workload_free(&workload);
    }
    json_decref(types);
}

/* Chooses a member of a tree, at any depth. */
static void pick(json_t *tree, uint64_t *seed, json_t **parent, const char **key) {
    void *member = json_object_iter(tree);
    for (int64_t steps = member ? test_random_in(seed, 0, (int64_t)json_object_size(tree) - 1) : 0; steps; steps--)
        member = json_object_iter_next(tree, member);
    if (!member || (*parent && test_random(seed) % 4 == 0))
        return;
    *parent = tree;
    *key = json_object_iter_key(member);
    pick(json_object_iter_value(member), seed, parent, key);
}

static void damaged_configs_are_survived(void **state) {
    (void)state;
    json_t *odd =
        json_loads("[null, true, 0, 1, 3, -1, 0.5, 16777216, 1e300, \"\", \"M\\u00e9*\", \"llama\", [], [null], "
                   "[\"re:[\", \"*\"], [0, 4, 4, 4], {}, {\"a\": 1}]",
                   0, NULL);
    glob_t files;
    assert_int_equal(glob(SAMPLES "/models/[!i]*.json", 0, NULL, &files), 0);
    uint64_t seed = 3;
    for (int trial = 0; trial < (test_is_full() ? 10000 : 500); trial++) {
        json_t *config = json_load_file(files.gl_pathv[test_random(&seed) % files.gl_pathc], 0, NULL);
        for (int64_t edits = test_random_in(&seed, 1, 3); edits > 0; edits--) {
            json_t *parent = NULL;
            const char *key = NULL;
            pick(config, &seed, &parent, &key);
            json_t *value = json_array_get(odd, test_random(&seed) % json_array_size(odd));
            json_object_set_new(parent, key, json_deep_copy(value));
        }
        char *text = json_dumps(config, JSON_INDENT(1));
        struct rk_workload workload = {0};
        rocke_error error;
        const struct rk_workload_options options = {.tp = test_random_in(&seed, 1, 2), .tokens = "1,16777216"};
        bool read = rk_workload_read_text(&workload, "w", text, &options, &error);
        assert_true(read ? workload.entries.count + workload.skips.count > 0 : error.status == ROCKE_BAD_INPUT);
        rk_workload_free(&workload);
        json_decref(config);
        free(text);
    }
    globfree(&files);
    json_decref(odd);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_samples_give_their_layers),    cmocka_unit_test(ranks_share_the_layers),
        cmocka_unit_test(quantised_layers_get_their_types), cmocka_unit_test(the_dtype_option_is_applied),
        cmocka_unit_test(what_is_not_known_is_refused),     cmocka_unit_test(every_type_reads_with_its_defaults),
        cmocka_unit_test(damaged_configs_are_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
