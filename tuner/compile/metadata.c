/* Finds the note in the ELF file and decodes it. */
#include "tuner/compile/metadata.h"

#include "core/base/numbers.h"

#include <elf.h>
#include <string.h>

enum { METADATA_NOTE = 32, MAX_DEPTH = 16 };

struct reader {
    const unsigned char *at;
    uint64_t left;
};

static const unsigned char *take(struct reader *reader, uint64_t bytes) {
    if (bytes > reader->left)
        return NULL;
    reader->left -= bytes;
    reader->at += bytes;
    return reader->at - bytes;
}

static bool copy(struct reader *reader, void *to, size_t bytes) {
    const unsigned char *from = take(reader, bytes);
    if (from)
        memcpy(to, from, bytes);
    return from;
}

enum kind { UNSIGNED, SIGNED, STRING, ARRAY, MAP };

/* The MessagePack types that the metadata uses. The number is in the tag itself, or in big-endian bytes after it. */
static const struct form {
    unsigned char first, last;
    enum kind kind;
    int first_width; /* It doubles with each further tag. */
} forms[] = {{0x00, 0x7f, UNSIGNED, 0}, {0x80, 0x8f, MAP, 0},      {0x90, 0x9f, ARRAY, 0},
             {0xa0, 0xbf, STRING, 0},   {0xcc, 0xcf, UNSIGNED, 1}, {0xd0, 0xd3, SIGNED, 1},
             {0xd9, 0xdb, STRING, 1},   {0xdc, 0xdd, ARRAY, 2},    {0xde, 0xdf, MAP, 2}};

static json_t *decode(struct reader *reader, int depth);

static json_t *decode_items(struct reader *reader, bool is_map, uint64_t count, int depth) {
    json_t *container = is_map ? json_object() : json_array();
    for (; container && count; count--) {
        json_t *key = is_map ? decode(reader, depth + 1) : NULL, *item = decode(reader, depth + 1);
        if (is_map ? json_object_set_new(container, json_string_value(key), item)
                   : json_array_append_new(container, item)) {
            json_decref(container);
            container = NULL;
        }
        json_decref(key);
    }
    return container;
}

static json_t *decode_form(struct reader *reader, const struct form *form, int tag, int depth) {
    int width = form->first_width ? form->first_width << (tag - form->first) : 0;
    const unsigned char *bytes = take(reader, (uint64_t)width);
    if (!bytes)
        return NULL;
    uint64_t number = !width ? (uint64_t)(tag - form->first) : form->kind == SIGNED && *bytes > 127 ? UINT64_MAX : 0;
    for (int index = 0; index < width; index++)
        number = number << 8 | bytes[index];
    if (form->kind == STRING)
        return json_stringn((const char *)take(reader, number), number);
    if (form->kind == ARRAY || form->kind == MAP)
        return decode_items(reader, form->kind == MAP, number, depth);
    return json_integer((json_int_t)number);
}

static json_t *decode(struct reader *reader, int depth) {
    unsigned char tag;
    if (depth > MAX_DEPTH || !copy(reader, &tag, 1))
        return NULL;
    for (const struct form *form = forms; form < forms + RK_COUNT(forms); form++)
        if (tag >= form->first && tag <= form->last)
            return decode_form(reader, form, tag, depth);
    if (tag == 0xc2 || tag == 0xc3)
        return json_boolean(tag == 0xc3);
    return tag >= 0xe0 ? json_integer(tag - 256) : tag == 0xc0 ? json_null() : NULL;
}

static json_t *read_notes(struct reader notes) {
    static const char owner[] = "AMDGPU";
    for (Elf64_Nhdr note; copy(&notes, &note, sizeof note);) {
        const unsigned char *name = take(&notes, (uint64_t)rk_round_up(note.n_namesz, 4));
        struct reader body = {take(&notes, (uint64_t)rk_round_up(note.n_descsz, 4)), note.n_descsz};
        if (!name || !body.at)
            break;
        if (note.n_type == METADATA_NOTE && note.n_namesz == sizeof owner && memcmp(name, owner, sizeof owner) == 0)
            return decode(&body, 0);
    }
    return NULL;
}

json_t *rk_metadata_read(const void *image, size_t bytes, rocke_error *error) {
    const struct reader file = {image, bytes};
    struct reader start = file, sections = file;
    Elf64_Ehdr header;
    Elf64_Shdr section;
    json_t *metadata = NULL;
    if (copy(&start, &header, sizeof header) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
        header.e_machine == EM_AMDGPU && take(&sections, header.e_shoff)) {
        for (int index = 0; !metadata && index < header.e_shnum && copy(&sections, &section, sizeof section); index++) {
            struct reader rest = file;
            if (section.sh_type == SHT_NOTE && take(&rest, section.sh_offset) && section.sh_size <= rest.left)
                metadata = read_notes((struct reader){rest.at, section.sh_size});
        }
    }
    if (json_is_array(json_object_get(metadata, "amdhsa.kernels")))
        return metadata;
    json_decref(metadata);
    rk_error_set(error, ROCKE_BAD_INPUT, "not an AMD code object with kernel metadata");
    return NULL;
}
