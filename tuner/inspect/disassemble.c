/* Hands a function's bytes to COMGR or llvm-objdump. COMGR's types are restated from amd_comgr.h. */
#include "tuner/inspect/disassemble.h"

#include "core/device/loader.h"
#include "tuner/compile/compiler.h"
#include "tuner/inspect/symbols.h"
#include "tuner/system/process.h"

#include <inttypes.h>
#include <pthread.h>

enum { WORD_BYTES = 4 };

typedef struct {
    uint64_t number;
} handle;

#define FUNCTIONS(X)                                                                                            \
    X(int, create, amd_comgr_create_disassembly_info, const char *isa,                                          \
      uint64_t (*read)(uint64_t from, char *to, uint64_t size, void *context),                                  \
      void (*print)(const char *instruction, void *context), void (*annotate)(uint64_t address, void *context), \
      handle *info)                                                                                             \
    X(int, destroy, amd_comgr_destroy_disassembly_info, handle info)                                            \
    X(int, disassemble, amd_comgr_disassemble_instruction, handle info, uint64_t address, void *context, uint64_t *size)
RK_IMPORT(comgr, FUNCTIONS);

static rocke_error bind_error;

static void bind_once(void) {
    void *library = rk_comgr_library(&bind_error);
    if (library)
        rk_library_bind(library, symbols, &comgr, &bind_error);
}

struct comgr_context {
    struct rk_symbol_bytes code;
    struct rk_text *listing;
};

static uint64_t read_code(uint64_t from, char *to, uint64_t size, void *context) {
    const struct rk_symbol_bytes *code = &((struct comgr_context *)context)->code;
    const uint64_t offset = from - code->address;
    if (offset >= code->length)
        return 0;
    size = size < code->length - offset ? size : code->length - offset;
    memcpy(to, code->bytes + offset, size);
    return size;
}

static void print_instruction(const char *instruction, void *context) {
    rk_text_printf(((struct comgr_context *)context)->listing, "%s", instruction);
}

static void ignore_target(uint64_t address, void *context) {
    (void)address;
    (void)context;
}

/* Writes what llvm-objdump would: each instruction with its address and its first word. */
static bool run_comgr(const struct rk_compiler *compiler, struct rk_symbol_bytes code, struct rk_text *listing,
                      rocke_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_once);
    if (bind_error.status != ROCKE_OK)
        return rk_fail_as(error, &bind_error);
    char isa[sizeof RK_ISA_PREFIX + RK_TARGET_TEXT];
    snprintf(isa, sizeof isa, RK_ISA_PREFIX "%s", compiler->target);
    handle info;
    if (comgr.create(isa, read_code, print_instruction, ignore_target, &info) != 0)
        return rk_fail(error, ROCKE_UNAVAILABLE, "COMGR cannot disassemble %s", isa);
    struct comgr_context context = {code, listing};
    for (uint64_t offset = 0, size; offset + WORD_BYTES <= code.length; offset += size) {
        uint32_t word;
        memcpy(&word, code.bytes + offset, sizeof word);
        if (comgr.disassemble(info, code.address + offset, &context, &size) != 0 || !size) {
            rk_text_printf(listing, "\t.long 0x%08" PRIx32, word);
            size = WORD_BYTES;
        }
        rk_text_printf(listing, " // %012" PRIX64 ": %08" PRIX32 "\n", code.address + offset, word);
    }
    comgr.destroy(info);
    return true;
}

static bool run_tool(const char *const *words, const struct rk_text *input, struct rk_text *output,
                     rocke_error *error) {
    int status;
    char ending[RK_ENDING_TEXT];
    if (!rk_process_run(words, input->data, input->length, output, &status, error))
        return false;
    const char *said = rk_text_string(output) + strspn(rk_text_string(output), "\n");
    return status == 0 || rk_fail(error, ROCKE_UNAVAILABLE, "%s failed (%s): %.*s", words[0],
                                  rk_process_ending(status, ending), (int)strcspn(said, "\n"), said);
}

static bool run_objdump(const struct rk_compiler *compiler, const struct rk_text *image, struct rk_symbol_bytes code,
                        struct rk_text *listing, rocke_error *error) {
    char start[RK_OPTION_TEXT], stop[RK_OPTION_TEXT];
    snprintf(start, sizeof start, "--start-address=%" PRIu64, code.address);
    snprintf(stop, sizeof stop, "--stop-address=%" PRIu64, code.address + code.length);
    struct rk_text program = {0};
    const char *const question[] = {compiler->program, "-print-prog-name=llvm-objdump", NULL};
    bool fine = run_tool(question, &(struct rk_text){0}, &program, error) && (program.data || rk_out_of_memory(error));
    if (fine) {
        program.data[strcspn(program.data, "\n")] = '\0';
        const char *const words[] = {program.data, "--disassemble", "--disassemble-zeroes", start, stop, "-", NULL};
        fine = run_tool(words, image, listing, error) ||
               rk_fail_in(error, "no working llvm-objdump goes with %s; install its llvm package", compiler->identity);
    }
    rk_text_free(&program);
    return fine;
}

bool rk_disassemble(const struct rk_text *image, const char *function, const struct rk_arch *arch,
                    struct rk_text *listing, rocke_error *error) {
    struct rk_symbol_bytes code;
    const struct rk_compiler *compiler;
    return rk_symbol_find(image, function, &code, error) && (compiler = rk_compiler_find(arch, error)) &&
           (compiler->kind == RK_COMGR ? run_comgr(compiler, code, listing, error)
                                       : run_objdump(compiler, image, code, listing, error)) &&
           (!listing->failed || rk_out_of_memory(error));
}
