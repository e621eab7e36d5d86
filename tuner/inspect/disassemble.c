/* Finds a function's bytes in the ELF file, and hands them to COMGR or llvm-objdump. COMGR's types are restated from
 * amd_comgr.h. */
#include "tuner/inspect/disassemble.h"

#include "core/base/numbers.h"
#include "core/device/image.h"
#include "core/device/loader.h"
#include "tuner/compile/compiler.h"
#include "tuner/system/process.h"

#include <elf.h>
#include <inttypes.h>
#include <pthread.h>

enum { WORD_BYTES = 4 };

/* A function's machine code. */
struct code {
    const char *bytes;
    uint64_t address, length;
};

/* Zeroed if there is no such section, or if the file does not hold its bytes. rk_image_check has passed. */
static Elf64_Shdr section_at(const struct rk_text *image, size_t index) {
    Elf64_Ehdr header;
    Elf64_Shdr section = {0};
    memcpy(&header, image->data, sizeof header);
    if (index < header.e_shnum)
        memcpy(&section, image->data + header.e_shoff + index * sizeof section, sizeof section);
    const bool is_held = section.sh_offset <= image->length && section.sh_size <= image->length - section.sh_offset;
    return is_held ? section : (Elf64_Shdr){0};
}

static bool symbol_at(const struct rk_text *image, const Elf64_Shdr *table, size_t index, Elf64_Sym *symbol) {
    const bool exists = index < table->sh_size / sizeof *symbol;
    if (exists)
        memcpy(symbol, image->data + table->sh_offset + index * sizeof *symbol, sizeof *symbol);
    return exists;
}

/* Hand-written kernels often have no size, so a function ends where the next one starts. */
static bool find_in_table(const struct rk_text *image, const Elf64_Shdr *table, const char *name, struct code *code) {
    const Elf64_Shdr names = section_at(image, table->sh_link);
    Elf64_Sym symbol, other;
    bool found = false;
    for (size_t index = 0; !found && symbol_at(image, table, index, &symbol); index++)
        found = symbol.st_name < names.sh_size && strcmp(image->data + names.sh_offset + symbol.st_name, name) == 0;
    if (!found)
        return false;
    const Elf64_Shdr section = section_at(image, symbol.st_shndx);
    const uint64_t offset = symbol.st_value - section.sh_addr;
    if (offset >= section.sh_size)
        return false;
    *code = (struct code){image->data + section.sh_offset + offset, symbol.st_value, section.sh_size - offset};
    for (size_t index = 0; symbol_at(image, table, index, &other); index++)
        if (ELF64_ST_TYPE(other.st_info) == STT_FUNC && other.st_shndx == symbol.st_shndx &&
            other.st_value > code->address && other.st_value - code->address < code->length)
            code->length = other.st_value - code->address;
    return true;
}

static bool find_code(const struct rk_text *image, const char *name, struct code *code, rocke_error *error) {
    if (!rk_image_check(image->data, image->length, error))
        return false;
    Elf64_Ehdr header;
    memcpy(&header, image->data, sizeof header);
    for (size_t index = 0; index < header.e_shnum; index++) {
        const Elf64_Shdr table = section_at(image, index);
        if ((table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM) && find_in_table(image, &table, name, code))
            return true;
    }
    return rk_fail(error, ROCKE_BAD_INPUT, "the code object has no code for it");
}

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
    struct code code;
    struct rk_text *listing;
};

static uint64_t read_code(uint64_t from, char *to, uint64_t size, void *context) {
    const struct code *code = &((struct comgr_context *)context)->code;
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
static bool run_comgr(const struct rk_compiler *compiler, struct code code, struct rk_text *listing,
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

static bool run_objdump(const struct rk_compiler *compiler, const struct rk_text *image, struct code code,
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
               rk_fail_in(error, "the llvm-objdump of %s, from its llvm package, is needed", compiler->identity);
    }
    rk_text_free(&program);
    return fine;
}

bool rk_disassemble(const struct rk_text *image, const char *function, const struct rk_arch *arch,
                    struct rk_text *listing, rocke_error *error) {
    struct code code;
    const struct rk_compiler *compiler;
    return find_code(image, function, &code, error) && (compiler = rk_compiler_find(arch, error)) &&
           (compiler->kind == RK_COMGR ? run_comgr(compiler, code, listing, error)
                                       : run_objdump(compiler, image, code, listing, error)) &&
           (!listing->failed || rk_out_of_memory(error));
}
