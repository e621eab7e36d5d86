/* The BLAS logs of one call a line: bench command lines, cuBLASLt's and hipBLASLt's traces, and TunableOp's rows. */
#include "core/base/numbers.h"
#include "tuner/workload/blas.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Ends the next word and returns it; NULL at the end. Unlike strtok it is quick on short words. */
static char *next_word(char **cursor) {
    unsigned char *at = (unsigned char *)*cursor;
    while (*at && *at <= ' ')
        at++;
    char *word = (char *)at;
    while (*at > ' ')
        at++;
    *cursor = (char *)at + (*at != '\0');
    *at = '\0';
    return *word ? word : NULL;
}

static bool is_option(const char *word) {
    return word && word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

bool rk_read_bench_line(struct rk_reader *reader, char *line) {
    char *rest = strstr(line, "hipblaslt-bench");
    const char *format = rest ? "hipBLASLt bench log" : "rocBLAS bench log";
    if (!rest && !(rest = strstr(line, "rocblas-bench")))
        return false;
    const char *first = rest + strcspn(rest, " \t");
    if (!is_option(first + strspn(first, " \t")))
        return false;
    struct blas_call call = {0};
    next_word(&rest);
    /* In a script, a comment or a pipe ends the options. */
    for (char *word = next_word(&rest); word && *word != '#' && *word != '|';) {
        char *option = word;
        word = next_word(&rest);
        if (!is_option(option))
            continue;
        char *equals = strchr(option, '=');
        if (equals)
            *equals = '\0';
        rk_blas_set(&call, option + 1 + (option[1] == '-'),
                    equals                     ? equals + 1
                    : word && !is_option(word) ? word
                                               : "true");
    }
    rk_blas_submit(reader, format, &call);
    return true;
}

struct trace {
    struct blas_call call;
    const char *rows[BLAS_OPERANDS], *columns[BLAS_OPERANDS];
    int operand; /* Whose description is open, or -1. */
};

static void set_stored(struct trace *trace, const char *key, const char *text) {
    struct blas_matrix *matrix = &trace->call.matrix[trace->operand];
    if (strcmp(key, "type") == 0) {
        trace->call.garbled |= matrix->type != NULL;
        matrix->type = text;
    } else if (strcmp(key, "rows") == 0) {
        trace->rows[trace->operand] = text;
    } else if (strcmp(key, "cols") == 0) {
        trace->columns[trace->operand] = text;
    } else if (strcmp(key, "ld") == 0) {
        matrix->ld = text;
    } else if (strcmp(key, "batchCount") == 0 || strcmp(key, "batch_count") == 0) {
        trace->call.batch = text;
        matrix->stride = matrix->stride ? matrix->stride : "0"; /* Defaults are left out. */
    } else if (strcmp(key, "stridedBatchOffset") == 0 || strcmp(key, "batch_stride") == 0) {
        matrix->stride = text;
    } else if (strcmp(key, "order") == 0 && strcmp(text, "ORDER_ROW") == 0) {
        matrix->row_major = true;
    } else if ((strcmp(key, "order") == 0 && strcmp(text, "ORDER_COL") != 0) || strstr(text, "POINTER_ARRAY")) {
        trace->call.unsupported = text;
    }
}

static void set_epilogue(struct blas_call *call, const char *text) {
    static const char *const epilogues[][3] = {
        {"EPILOGUE_DEFAULT", NULL, NULL},     {"EPILOGUE_BIAS", "1", NULL},
        {"EPILOGUE_RELU", NULL, "relu"},      {"EPILOGUE_RELU_BIAS", "1", "relu"},
        {"EPILOGUE_GELU", NULL, "gelu"},      {"EPILOGUE_GELU_BIAS", "1", "gelu"},
        {"EPILOGUE_SWISH_EXT", NULL, "silu"}, {"EPILOGUE_SWISH_BIAS_EXT", "1", "silu"}};
    for (int index = 0; index < RK_COUNT(epilogues); index++)
        if (strcmp(text, epilogues[index][0]) == 0) {
            call->bias = epilogues[index][1];
            call->activation = epilogues[index][2];
            return;
        }
    call->unsupported = text;
}

static void set_computed(struct blas_call *call, const char *key, const char *text) {
    struct blas_matrix *input = *key == 'a' || *key == 'b' ? &call->matrix[*key - 'a'] : NULL;
    if (*key == 'c' && strcmp(key, "computeType") == 0)
        call->compute = text;
    else if (*key == 't' && strncmp(key, "trans", 5) == 0 && strncmp(text, "OP_", 3) == 0)
        rk_blas_set(call, key, text + 3);
    else if (*key == 'e' && strcmp(key, "epilogue") == 0)
        set_epilogue(call, text);
    else if (input && strcmp(key, "beta") == 0)
        call->beta = text;
    else if (input && strcmp(key + 1, "ScaleMode") == 0)
        input->scale = text;
    else if (input && strcmp(key + 1, "ScalePointer") == 0 && !input->scale)
        input->scale = "SCALAR_32F";
}

/* A word is "key=text", and may open a group, as in "Adesc=[type=R_16F", or close one, as in "ld=32]". */
static void read_trace_word(struct trace *trace, char *word, size_t length) {
    bool closes = word[length - 1] == ']';
    if (closes)
        word[length - 1] = '\0';
    char *equals = strchr(word, '=');
    if (equals && equals[1] == '[') {
        bool operand = *word >= 'A' && *word <= 'D' && strncmp(word + 1, "desc=", 5) == 0;
        trace->operand = operand ? *word - 'A' : -1;
        word = equals + 2;
        equals = strchr(word, '=');
    }
    if (equals) {
        *equals = '\0';
        if (trace->operand >= 0)
            set_stored(trace, word, equals + 1);
        else
            set_computed(&trace->call, word, equals + 1);
    }
    if (closes)
        trace->operand = -1;
}

bool rk_read_trace_line(struct rk_reader *reader, char *line) {
    char *rest = strstr(line, "[Trace][");
    if (!rest)
        return false;
    rest += strlen("[Trace][");
    size_t name_length = strcspn(rest, "]");
    if (name_length < 6 || strncasecmp(rest + name_length - 6, "matmul", 6) != 0)
        return false;
    const char *format = *rest == 'c' ? "cuBLASLt log" : "hipBLASLt trace";
    /* Some releases of hipBLASLt write R_8F_E4M3 for FNUZ. */
    struct trace trace = {.operand = -1, .call.fp8_unstated = *rest != 'c'};
    for (char *word; (word = next_word(&rest));)
        read_trace_word(&trace, word, strlen(word));
    struct blas_call *call = &trace.call;
    const char *transpose = call->matrix[BLAS_A].transpose;
    call->m = trace.rows[BLAS_D];
    call->n = trace.columns[BLAS_D];
    call->k = transpose && *transpose != 'N' ? trace.rows[BLAS_A] : trace.columns[BLAS_A];
    call->garbled |= !call->beta; /* It comes last, so a line without it was cut off. */
    rk_blas_submit(reader, format, call);
    return true;
}

/* Splits "Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN", where only a type's name starts with a capital. */
static void read_tunable_types(struct blas_call *call, char *text) {
    const char *types[4] = {text};
    int count = 1;
    for (char *at = text; *at && count < RK_COUNT(types); at++)
        if (at[0] == '_' && isupper((unsigned char)at[1])) {
            *at = '\0';
            types[count++] = at + 1;
        }
    call->precision = types[0];
    if (count == 4) {
        call->matrix[BLAS_B].type = types[1];
        call->matrix[BLAS_D].type = types[2];
    }
}

/* Reads "200_100_20_B_4_ld_20_20_200_rw_1_bias_None". */
static void read_tunable_sizes(struct blas_call *call, char *text) {
    call->m = strsep(&text, "_");
    call->n = strsep(&text, "_");
    call->k = strsep(&text, "_");
    for (const char *key; (key = strsep(&text, "_"));) {
        const char *value = strsep(&text, "_");
        if (!value) {
            call->garbled = true;
        } else if (strcmp(key, "B") == 0) {
            call->batch = value;
        } else if (strcmp(key, "ld") == 0) {
            call->matrix[BLAS_A].ld = value;
            call->matrix[BLAS_B].ld = strsep(&text, "_");
            call->matrix[BLAS_D].ld = strsep(&text, "_");
        } else if (strcmp(key, "rw") == 0) {
            call->matrix[BLAS_A].scale = call->matrix[BLAS_B].scale = *value == '0' ? TORCH_SCALE : "2";
        } else if (strcmp(key, "act") == 0) {
            call->torch_activation = value;
        } else if (strcmp(key, "bias") == 0 && strcmp(value, "None") != 0) {
            call->bias = "1";
            call->bias_type = value;
        }
    }
}

bool rk_read_tunable_line(struct rk_reader *reader, char *line) {
    static const char separators[] = ",;\t \"";
    char *types = strstr(line, "TunableOp_");
    if (!types)
        return false;
    char *operation = line + strspn(line, separators), *end = operation + strcspn(operation, separators);
    if (types > end)
        return false;
    char *sizes = end + strspn(end, separators);
    sizes[strcspn(sizes, separators)] = *end = *types = '\0';
    struct blas_call call = {.garbled = strlen(sizes) < 3 || sizes[2] != '_'};
    char transposes[2][2] = {"", ""};
    if (strcmp(operation, "GemmAndBias") == 0)
        call.bias = "1";
    else if (strcmp(operation, "ScaledGemm") == 0)
        call.matrix[BLAS_A].scale = call.matrix[BLAS_B].scale = TORCH_SCALE;
    else if (strcmp(operation, "Gemm") != 0 && strcmp(operation, "GemmStridedBatched") != 0)
        call.unsupported = operation;
    read_tunable_types(&call, types + strlen("TunableOp_"));
    if (!call.garbled) {
        for (int operand = BLAS_A; operand <= BLAS_B; operand++) {
            transposes[operand][0] = sizes[operand];
            call.matrix[operand].transpose = transposes[operand];
        }
        read_tunable_sizes(&call, sizes + 3);
    }
    if (!reader->source->entries)
        rk_reader_note(reader, "TunableOp records no call counts, beta or batch strides; rows count as one call, with "
                               "beta 0 and packed batches.");
    rk_blas_submit(reader, "PyTorch TunableOp file", &call);
    return true;
}
