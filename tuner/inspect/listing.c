/* Splits a listing into labels, directives and instructions, and finds the targets of branches. */
#include "tuner/inspect/listing.h"

#include "core/base/hash.h"
#include "tuner/inspect/metadata_text.h"

#include <ctype.h>
#include <stdlib.h>

#define SPACES " \t\r"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

/* A branch whose target is known by its address. */
struct jump {
    size_t from;
    uint64_t address;
};

struct parser {
    struct rk_listing *listing;
    size_t line;
    char *rest; /* The lines after this one. */
    struct rk_map addresses;
    RK_ARRAY(struct jump) jumps;
    rocke_error *error;
};

static uint64_t address_key(uint64_t address) {
    return rk_hash(&address, sizeof address, 0);
}

static size_t index_in(const struct rk_map *map, uint64_t key, const struct rk_listing *listing) {
    int64_t index = rk_map_get(map, key);
    return index >= 0 && (size_t)index < listing->code.count ? (size_t)index : RK_NO_INSTRUCTION;
}

size_t rk_listing_label(const struct rk_listing *listing, const char *label) {
    return index_in(&listing->labels, rk_hash_string(label, 0), listing);
}

/* Overwrites block comments with spaces, and keeps their line ends. */
static void blank_block_comments(char *text) {
    while (*(text += strcspn(text, "/;\""))) {
        if (*text != '/' || text[1] == '/') {
            text += strcspn(text, "\n");
        } else if (text[1] == '*') {
            const char *close = strstr(text + 2, "*/");
            for (const char *end = close ? close + 2 : text + strlen(text); text < end; text++)
                *text = *text == '\n' ? '\n' : ' ';
        } else {
            text++;
        }
    }
}

/* Ends the line before its comment and the spaces in front of that. Returns the comment's text. */
static const char *cut_comment(char *line) {
    char *end = line;
    while (*end && *end != ';' && !(end[0] == '/' && end[1] == '/'))
        end++;
    const char *comment = end + strspn(end, "/;");
    while (end > line && strchr(SPACES, end[-1]))
        end--;
    *end = '\0';
    return comment;
}

static bool needs_assembler(const struct parser *parser, const char *what) {
    return rk_fail(parser->error, ROCKE_BAD_INPUT, "%.64s needs an assembler; give the code object instead", what);
}

/* Takes "name:" or "ADDRESS <name>:" off the start of the line, if it is there. llvm-objdump may use one name for
 * labels of several functions, which is harmless, since its branches are resolved by address. */
static bool take_label(struct parser *parser, char **line) {
    char *name = *line + strspn(*line, HEX_DIGITS " "), *end;
    const bool is_dumped = *name == '<' && (end = strstr(name, ">:"));
    name = is_dumped ? name + 1 : *line;
    end = is_dumped ? end : name + strcspn(name, SPACES ":");
    if (end == name || (!is_dumped && *end != ':'))
        return true;
    *line = end + 1 + is_dumped;
    *line += strspn(*line, SPACES);
    *end = '\0';
    struct rk_listing *listing = parser->listing;
    const uint64_t key = rk_hash_string(name, 0);
    if (!name[strspn(name, DIGITS)])
        return needs_assembler(parser, "a label that is a number");
    if (!is_dumped && rk_map_get(&listing->labels, key) >= 0)
        return rk_fail(parser->error, ROCKE_BAD_INPUT, "the label %.64s is defined twice", name);
    return rk_map_set(&listing->labels, key, (int64_t)listing->code.count) || rk_out_of_memory(parser->error);
}

static bool read_metadata(struct parser *parser) {
    const char *yaml = parser->rest;
    char *end = yaml ? strstr(yaml, ".end_amdgpu_metadata") : NULL;
    if (!end)
        return rk_fail(parser->error, ROCKE_BAD_INPUT, "the metadata has no .end_amdgpu_metadata");
    while (end > yaml && strchr(SPACES, end[-1]))
        end--;
    json_decref(parser->listing->metadata);
    if (!(parser->listing->metadata = rk_metadata_parse(yaml, (size_t)(end - yaml), parser->error)))
        return false;
    for (; parser->rest < end; parser->rest++)
        parser->line += *parser->rest == '\n';
    return true;
}

static bool read_directive(struct parser *parser, const char *name, char *operands) {
    if (rk_is_one_of(name, ".macro", ".rept", ".irp", ".irpc", ".include") || rk_starts_with(name, ".if"))
        return needs_assembler(parser, name);
    if (strcmp(name, ".amdgcn_target") == 0) {
        operands += *operands == '"';
        parser->listing->target = strsep(&operands, "\"");
    }
    return strcmp(name, ".amdgpu_metadata") != 0 || read_metadata(parser);
}

static enum rk_flow flow_of(const char *name) {
    if (rk_starts_with(name, "s_cbranch_"))
        return RK_FLOW_NEXT_OR_TARGET;
    if (strcmp(name, "s_branch") == 0)
        return RK_FLOW_TARGET;
    return rk_starts_with(name, "s_endpgm") || rk_starts_with(name, "s_setpc_") ? RK_FLOW_ENDS : RK_FLOW_NEXT;
}

static bool is_branch(const struct rk_instruction *instruction) {
    return instruction->flow == RK_FLOW_TARGET || instruction->flow == RK_FLOW_NEXT_OR_TARGET;
}

/* A disassembler's comment is "ADDRESS: ENCODING". A branch's low 16 bits count words from the next instruction. */
static bool read_address(struct parser *parser, const char *comment) {
    enum { ADDRESS_DIGITS = 12, WORD_BYTES = 4 };
    comment += strspn(comment, SPACES);
    if (strspn(comment, HEX_DIGITS) != ADDRESS_DIGITS || comment[ADDRESS_DIGITS] != ':')
        return true;
    const uint64_t address = strtoull(comment, NULL, 16);
    const int16_t words = (int16_t)strtoull(comment + ADDRESS_DIGITS + 1, NULL, 16);
    const size_t index = parser->listing->code.count - 1;
    if (rk_map_get(&parser->addresses, address_key(address)) >= 0)
        return rk_fail(parser->error, ROCKE_BAD_INPUT, "address %.12s comes twice; list one section of one file",
                       comment);
    if (!rk_map_set(&parser->addresses, address_key(address), (int64_t)index))
        return rk_out_of_memory(parser->error);
    return !is_branch(&parser->listing->code.items[index]) ||
           rk_array_append(&parser->jumps, parser->error,
                           (struct jump){index, address + (uint64_t)(WORD_BYTES * (1 + words))});
}

static bool read_line(struct parser *parser, char *line) {
    const char *comment = cut_comment(line);
    line += strspn(line, SPACES);
    for (const char *before = NULL; line != before;) {
        before = line;
        if (!take_label(parser, &line))
            return false;
    }
    char *name = line, *operands = line + strcspn(line, SPACES);
    if (*operands)
        *operands++ = '\0';
    operands += strspn(operands, SPACES);
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (!*name || *name == '#' || *operands == '=')
        return true;
    /* Raw words among the code are instructions that nothing here can name. */
    if (*name == '.' && !rk_is_one_of(name, ".long", ".byte", ".short", ".int", ".quad", ".inst"))
        return read_directive(parser, name, operands);
    const struct rk_instruction instruction = {name, operands, parser->line, flow_of(name), RK_NO_INSTRUCTION};
    return rk_array_append(&parser->listing->code, parser->error, instruction) && read_address(parser, comment);
}

static void resolve_branches(const struct parser *parser) {
    struct rk_listing *listing = parser->listing;
    struct rk_instruction *code = listing->code.items;
    for (size_t index = 0; index < listing->code.count; index++)
        if (is_branch(&code[index]))
            code[index].target = rk_listing_label(listing, code[index].operands);
    for (size_t index = 0; index < parser->jumps.count; index++) {
        const struct jump *jump = &parser->jumps.items[index];
        code[jump->from].target = index_in(&parser->addresses, address_key(jump->address), listing);
    }
}

bool rk_listing_parse(const char *text, struct rk_listing *listing, rocke_error *error) {
    *listing = (struct rk_listing){0};
    text = rk_skip_byte_order_mark(text);
    rk_text_append(&listing->text, text, strlen(text));
    if (listing->text.failed)
        return rk_out_of_memory(error);
    struct parser parser = {.listing = listing, .rest = listing->text.data, .error = error};
    bool fine = true;
    if (parser.rest)
        blank_block_comments(parser.rest);
    while (fine && parser.rest) {
        parser.line++;
        fine = read_line(&parser, strsep(&parser.rest, "\n")) || rk_fail_in(error, "line %zu", parser.line);
    }
    if (fine)
        resolve_branches(&parser);
    rk_map_free(&parser.addresses);
    free(parser.jumps.items);
    return fine;
}

void rk_listing_free(struct rk_listing *listing) {
    free(listing->code.items);
    json_decref(listing->metadata);
    rk_text_free(&listing->text);
    rk_map_free(&listing->labels);
    *listing = (struct rk_listing){0};
}
