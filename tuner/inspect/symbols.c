/* Searches the symbol tables, and trusts no offset in them. */
#include "tuner/inspect/symbols.h"

#include "core/device/image.h"

#include <elf.h>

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
static bool find_in_table(const struct rk_text *image, const Elf64_Shdr *table, const char *name,
                          struct rk_symbol_bytes *found) {
    const Elf64_Shdr names = section_at(image, table->sh_link);
    Elf64_Sym symbol, other;
    bool is_named = false;
    for (size_t index = 0; !is_named && symbol_at(image, table, index, &symbol); index++)
        is_named = symbol.st_name < names.sh_size && strcmp(image->data + names.sh_offset + symbol.st_name, name) == 0;
    if (!is_named)
        return false;
    const Elf64_Shdr section = section_at(image, symbol.st_shndx);
    const uint64_t offset = symbol.st_value - section.sh_addr;
    if (offset >= section.sh_size)
        return false;
    *found =
        (struct rk_symbol_bytes){image->data + section.sh_offset + offset, symbol.st_value, section.sh_size - offset};
    for (size_t index = 0; symbol_at(image, table, index, &other); index++)
        if (ELF64_ST_TYPE(other.st_info) == STT_FUNC && other.st_shndx == symbol.st_shndx &&
            other.st_value > found->address && other.st_value - found->address < found->length)
            found->length = other.st_value - found->address;
    return true;
}

bool rk_symbol_find(const struct rk_text *image, const char *name, struct rk_symbol_bytes *found, rocke_error *error) {
    if (!rk_image_check(image->data, image->length, error))
        return false;
    Elf64_Ehdr header;
    memcpy(&header, image->data, sizeof header);
    for (size_t index = 0; index < header.e_shnum; index++) {
        const Elf64_Shdr table = section_at(image, index);
        if ((table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM) && find_in_table(image, &table, name, found))
            return true;
    }
    return rk_fail(error, ROCKE_BAD_INPUT, "the code object has no bytes for the symbol %.256s", name);
}
