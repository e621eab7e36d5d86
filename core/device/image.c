/* Checks the bounds of an ELF image. */
#include "core/device/image.h"

#include <elf.h>
#include <string.h>

static bool within(uint64_t offset, uint64_t length, size_t bytes) {
    return offset <= bytes && length <= bytes - offset;
}

bool rk_image_check(const void *image, size_t bytes, rocke_error *error) {
    Elf64_Ehdr header;
    if (bytes < sizeof header || memcmp(image, ELFMAG, SELFMAG) != 0 || ((const char *)image)[EI_CLASS] != ELFCLASS64)
        return rk_fail(error, ROCKE_BAD_INPUT, "the code object is not a 64-bit ELF file");
    memcpy(&header, image, sizeof header);
    bool whole = within(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), bytes) &&
                 within(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr), bytes);
    for (size_t index = 0; whole && index < header.e_phnum; index++) {
        Elf64_Phdr segment;
        memcpy(&segment, (const char *)image + header.e_phoff + index * sizeof segment, sizeof segment);
        whole = segment.p_filesz == 0 || within(segment.p_offset, segment.p_filesz, bytes);
    }
    return whole || rk_fail(error, ROCKE_BAD_INPUT, "the code object is cut short at %zu bytes", bytes);
}
