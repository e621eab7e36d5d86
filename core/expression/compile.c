/* Parses expressions by precedence climbing, and writes their instructions as it goes. */
#include "core/base/array.h"
#include "core/base/numbers.h"
#include "core/base/spelling.h"
#include "core/expression/expression.h"
#include "core/expression/instruction.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Each level of nesting holds two values on the stack at most. */
enum { MAX_TEXT = 4096, MAX_NESTING = RK_STACK_DEPTH / 2 - 2 };

struct parser {
    struct rk_scope *scope;
    const char *text, *at;
    RK_ARRAY(struct rk_instruction) code;
    uint32_t needs;
    int nesting;
    rocke_error *error;
};

/* A parsed part: its code runs from `start` to the end of the code so far. */
struct term {
    size_t start;
    const struct rk_field *type;
};

static const struct rk_field dtype_type = {"the dtype", RK_CHOICE, 0, 0, 0, rk_dtype_names};
static const struct rk_field shape_type = {"the shape", RK_SHAPE, 0, 0, 0, NULL};

/* Longer spellings come before those that start them. */
static const struct binary {
    const char *spelling;
    int precedence;
    enum rk_operation operation;
} binaries[] = {{"||", 1, OP_OR_ELSE},     {"&&", 2, OP_AND_THEN}, {"|", 3, OP_OR},        {"^", 4, OP_XOR},
                {"&", 5, OP_AND},          {"==", 6, OP_EQUAL},    {"!=", 6, OP_UNEQUAL},  {"<<", 8, OP_SHIFT_LEFT},
                {">>", 8, OP_SHIFT_RIGHT}, {"<=", 7, OP_AT_MOST},  {">=", 7, OP_AT_LEAST}, {"<", 7, OP_LESS},
                {">", 7, OP_GREATER},      {"+", 9, OP_ADD},       {"-", 9, OP_SUBTRACT},  {"*", 10, OP_MULTIPLY},
                {"/", 10, OP_DIVIDE},      {"%", 10, OP_REMAINDER}};

static const struct function {
    const char *name;
    enum rk_operation operation;
    int arguments; /* 0 for two or more. */
    const struct rk_field *types[2], *result;
} functions[] = {{"min", OP_MIN, 0, {0}, NULL},
                 {"max", OP_MAX, 0, {0}, NULL},
                 {"abs", OP_ABS, 1, {0}, NULL},
                 {"ceil_div", OP_CEIL_DIV, 2, {0}, NULL},
                 {"round_up", OP_ROUND_UP, 2, {0}, NULL},
                 {"bits", OP_BITS, 1, {&dtype_type}, NULL},
                 {"shape", OP_SHAPE, 3, {0}, &shape_type},
                 {"has_atom", OP_HAS_ATOM, 2, {&dtype_type, &shape_type}, NULL},
                 {"lds_ways", OP_LDS_WAYS, 2, {0}, NULL},
                 {"mx_rule", OP_MX_RULE, 3, {0}, NULL},
                 {"largest_k", OP_LARGEST_K, 3, {&dtype_type}, NULL}};

/* Common mistakes, mostly from Python. */
static const struct mistake {
    const char *spelling, *fix;
} mistakes[] = {{"and ", "write && for and"},
                {"or ", "write || for or"},
                {"not ", "write ! for not"},
                {"if ", "write CONDITION ? A : B"},
                {"**", "there is no power; multiply, or shift with <<"},
                {"//", "write /, which rounds towards zero"},
                {"=", "write == to compare"},
                {".", "numbers are whole; scale both sides"},
                {"\"", "quote names with '"}};

static bool fail_here(struct parser *parser, const char *place) {
    return rk_fail_in(parser->error, "column %d", (int)(place - parser->text) + 1);
}

#define fail_at(parser, place, ...) (rk_fail((parser)->error, ROCKE_BAD_INPUT, __VA_ARGS__) || fail_here(parser, place))

static const char *skip_spaces(struct parser *parser) {
    while (isspace((unsigned char)*parser->at))
        parser->at++;
    return parser->at;
}

static bool unexpected(struct parser *parser, const char *wanted) {
    const char *at = skip_spaces(parser);
    for (int index = 0; index < RK_COUNT(mistakes); index++)
        if (rk_starts_with(at, mistakes[index].spelling))
            return fail_at(parser, at, "%s", mistakes[index].fix);
    return fail_at(parser, at, *at ? "expected %s before '%.16s'" : "expected %s at the end%s", wanted, at);
}

static bool accept(struct parser *parser, char sign) {
    bool found = *skip_spaces(parser) == sign;
    parser->at += found;
    return found;
}

static bool emit(struct parser *parser, enum rk_operation operation, enum rk_operand_source source, int64_t operand) {
    return rk_array_append(&parser->code, parser->error, (struct rk_instruction){operation, source, operand});
}

/* Emits an operation whose last operand is `right`. A lone load becomes that operand, which saves a push and a pop. */
static bool emit_with(struct parser *parser, enum rk_operation operation, struct term right) {
    if (parser->code.count != right.start + 1)
        return emit(parser, operation, FROM_STACK, 0);
    parser->code.items[right.start].operation = operation;
    return true;
}

/* Aims the jump just before `after` at the next instruction. */
static void land_jump(struct parser *parser, size_t after) {
    parser->code.items[after - 1].operand = (int64_t)(parser->code.count - after);
}

/* Turns the quoted names from the term's start on into values of `type`. */
static bool as_type(struct parser *parser, struct term term, const struct rk_field *type) {
    for (size_t index = term.start; index < parser->code.count; index++) {
        struct rk_instruction *instruction = &parser->code.items[index];
        if (instruction->source != FROM_TEXT)
            continue;
        const char *quote = parser->text + instruction->operand;
        char name[RK_NAME_TEXT + 1];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(quote + 1, "'"), quote + 1);
        instruction->source = FROM_CONSTANT;
        if (!type)
            return fail_at(parser, quote, "'%s' must be compared with something that has choices", name);
        if (!rk_field_parse(type, name, &instruction->operand, parser->error))
            return fail_here(parser, quote);
    }
    return true;
}

static bool parse_expression(struct parser *parser, struct term *term);

static bool parse_call(struct parser *parser, const char *name, const char *place, struct term *term) {
    struct rk_spelling spelling = {.word = name};
    const struct function *function = functions;
    for (; function < functions + RK_COUNT(functions) && strcmp(function->name, name) != 0; function++)
        rk_spelling_offer(&spelling, function->name);
    if (function == functions + RK_COUNT(functions))
        return rk_spelling_refuse(&spelling, "function", parser->error) || fail_here(parser, place);
    int count = 0;
    struct term argument;
    do {
        if (!parse_expression(parser, &argument) ||
            !as_type(parser, argument, count < 2 ? function->types[count] : NULL))
            return false;
        count++;
        if (count > 1 && (count == function->arguments || !function->arguments) &&
            !emit_with(parser, function->operation, argument))
            return false;
    } while (count != function->arguments && accept(parser, ','));
    if (count < (function->arguments ? function->arguments : 2) || *skip_spaces(parser) == ',')
        return fail_at(parser, place, "%s takes %d%s argument%s", name, function->arguments ? function->arguments : 2,
                       function->arguments ? "" : " or more", function->arguments == 1 ? "" : "s");
    term->type = function->result;
    return (accept(parser, ')') || unexpected(parser, "')'")) &&
           (count > 1 || emit(parser, function->operation, FROM_CONSTANT, 0));
}

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_')
        length++;
    return length;
}

static bool parse_name(struct parser *parser, struct term *term) {
    const char *place = parser->at;
    parser->at += rk_starts_with(place, "arch.") || rk_starts_with(place, "host.") ? strcspn(place, ".") + 1 : 0;
    parser->at += name_length(parser->at);
    char name[RK_NAME_TEXT + 1];
    snprintf(name, sizeof name, "%.*s", (int)(parser->at - place), place);
    if (accept(parser, '('))
        return parse_call(parser, name, place, term);
    if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0)
        return emit(parser, OP_LOAD, FROM_CONSTANT, *name == 't');
    int index = rk_scope_find(parser->scope, name, parser->error);
    if (index < 0)
        return fail_here(parser, place);
    term->type = parser->scope->variables[index].value.type;
    parser->needs |= parser->scope->variables[index].value.needs;
    return emit(parser, OP_LOAD, FROM_VARIABLE, index);
}

static bool parse_number(struct parser *parser) {
    const char *place = parser->at;
    char *end;
    errno = 0;
    int64_t number = strtoll(place, &end, rk_starts_with(place, "0x") ? 16 : 10);
    parser->at = end;
    if (!errno && !name_length(end))
        return emit(parser, OP_LOAD, FROM_CONSTANT, number);
    return fail_at(parser, place, "%s",
                   errno ? "the number is past 2^63" : "not a whole number; a shape goes in quotes, as in '16x16x32'");
}

static bool parse_primary(struct parser *parser, struct term *term) {
    const char *at = skip_spaces(parser);
    *term = (struct term){parser->code.count, NULL};
    if (isdigit((unsigned char)*at))
        return parse_number(parser);
    if (name_length(at) && !rk_starts_with(at, "not "))
        return parse_name(parser, term);
    if (accept(parser, '\'')) {
        parser->at += strcspn(parser->at, "'");
        return (accept(parser, '\'') || unexpected(parser, "a closing quote")) &&
               emit(parser, OP_LOAD, FROM_TEXT, at - parser->text);
    }
    if (!accept(parser, '('))
        return unexpected(parser, "a number, a name or '('");
    return parse_expression(parser, term) && (accept(parser, ')') || unexpected(parser, "')'"));
}

static bool parse_extent(struct parser *parser, struct term *term) {
    if (!term->type || term->type->kind != RK_SHAPE || !accept(parser, '.'))
        return true;
    char axis = name_length(parser->at) == 1 ? *parser->at : '\0';
    if (axis != 'm' && axis != 'n' && axis != 'k')
        return unexpected(parser, "m, n or k");
    parser->at++;
    term->type = NULL;
    return (axis == 'k' || emit(parser, OP_DIVIDE, FROM_CONSTANT, RK_SHAPE_OF(axis == 'm', axis == 'n', 0))) &&
           (axis == 'm' || emit(parser, OP_REMAINDER, FROM_CONSTANT, RK_SHAPE_OF(0, 1, 0)));
}

/* Every recursion passes through here. The caller undoes it. */
static bool nest(struct parser *parser) {
    return ++parser->nesting <= MAX_NESTING ||
           fail_at(parser, parser->at, "nested too deeply; name a part of it under \"derived\"");
}

static bool parse_unary(struct parser *parser, struct term *term) {
    static const struct {
        char sign;
        enum rk_operation operation;
        int operand;
    } unaries[] = {{'!', OP_EQUAL, 0}, {'-', OP_MULTIPLY, -1}, {'~', OP_XOR, -1}, {'+', OP_ADD, 0}};
    for (int index = 0; index < RK_COUNT(unaries); index++) {
        if (!accept(parser, unaries[index].sign))
            continue;
        bool parsed = nest(parser) && parse_unary(parser, term) && as_type(parser, *term, NULL) &&
                      emit(parser, unaries[index].operation, FROM_CONSTANT, unaries[index].operand);
        parser->nesting--;
        term->type = NULL;
        return parsed;
    }
    return parse_primary(parser, term) && parse_extent(parser, term);
}

static const struct binary *next_binary(struct parser *parser) {
    const char *at = skip_spaces(parser);
    for (int index = 0; index < RK_COUNT(binaries) && !rk_starts_with(at, "**") && !rk_starts_with(at, "//"); index++)
        if (rk_starts_with(at, binaries[index].spelling))
            return &binaries[index];
    return NULL;
}

static bool is_ordering(const struct binary *binary) {
    return binary && binary->operation >= OP_LESS && binary->operation <= OP_AT_LEAST;
}

static bool parse_binary(struct parser *parser, int least_precedence, struct term *term) {
    if (!parse_unary(parser, term))
        return false;
    for (const struct binary *binary; (binary = next_binary(parser)) && binary->precedence >= least_precedence;) {
        enum rk_operation operation = binary->operation;
        bool jumps = operation == OP_AND_THEN || operation == OP_OR_ELSE;
        bool compares = operation == OP_EQUAL || operation == OP_UNEQUAL;
        parser->at += strlen(binary->spelling);
        struct term right;
        if ((jumps && !emit(parser, operation, FROM_CONSTANT, 0)) || !nest(parser) ||
            !parse_binary(parser, binary->precedence + 1, &right) ||
            !as_type(parser, *term,
                     !compares    ? NULL
                     : term->type ? term->type
                                  : right.type))
            return false;
        parser->nesting--;
        term->type = NULL;
        if (jumps)
            land_jump(parser, right.start);
        if (!(jumps ? emit(parser, OP_UNEQUAL, FROM_CONSTANT, 0) : emit_with(parser, operation, right)))
            return false;
        /* a < b < c is valid C, but does not mean there what it does in Python. */
        if (is_ordering(binary) && is_ordering(next_binary(parser)))
            return fail_at(parser, parser->at, "comparisons do not chain; write a < b && b < c");
    }
    return true;
}

static bool parse_choice(struct parser *parser, struct term *term) {
    struct term chosen, other;
    if (!as_type(parser, *term, NULL) || !emit(parser, OP_IF, FROM_CONSTANT, 0) || !parse_expression(parser, &chosen) ||
        !emit(parser, OP_JUMP, FROM_CONSTANT, 0) || !(accept(parser, ':') || unexpected(parser, "':'")))
        return false;
    land_jump(parser, chosen.start);
    if (!parse_expression(parser, &other))
        return false;
    land_jump(parser, other.start);
    term->type = chosen.type ? chosen.type : other.type;
    return !term->type || as_type(parser, *term, term->type);
}

static bool parse_expression(struct parser *parser, struct term *term) {
    bool parsed = nest(parser) && parse_binary(parser, 1, term) && (!accept(parser, '?') || parse_choice(parser, term));
    parser->nesting--;
    return parsed;
}

static bool parse_json(struct parser *parser, const json_t *json, const struct rk_field *type, struct term *term) {
    if (json_is_integer(json) || json_is_boolean(json))
        return emit(parser, OP_LOAD, FROM_CONSTANT, json_is_true(json) ? 1 : json_integer_value(json));
    if (!json_is_string(json))
        return rk_fail(parser->error, ROCKE_BAD_INPUT, "%s",
                       json ? "must be a whole number, or an expression in a string" : "is missing");
    if (json_string_length(json) > MAX_TEXT)
        return rk_fail(parser->error, ROCKE_BAD_INPUT, "longer than %d characters; name parts of it under \"derived\"",
                       MAX_TEXT);
    parser->text = parser->at = json_string_value(json);
    int64_t choice;
    if (type && type->kind != RK_INTEGER && rk_field_parse(type, parser->text, &choice, NULL))
        return emit(parser, OP_LOAD, FROM_CONSTANT, choice);
    return parse_expression(parser, term) && (!*skip_spaces(parser) || unexpected(parser, "an operator")) &&
           as_type(parser, *term, type);
}

bool rk_expression_compile(struct rk_scope *scope, const json_t *json, const struct rk_field *type,
                           struct rk_expression *expression, rocke_error *error) {
    struct parser parser = {.scope = scope, .error = error};
    struct term term = {0};
    if (!parse_json(&parser, json, type, &term)) {
        free(parser.code.items);
        return false;
    }
    *expression = (struct rk_expression){parser.code.items, (int)parser.code.count, parser.needs, term.type};
    return true;
}

void rk_expression_free(struct rk_expression *expression) {
    free(expression->code);
    *expression = (struct rk_expression){0};
}
