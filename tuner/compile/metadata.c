/* Finds the note in the ELF file, and has msgpack-c decode it. */
#include "tuner/compile/metadata.h"

#include "core/base/numbers.h"

#include <elf.h>
#include <msgpack.h>
#include <string.h>

enum { METADATA_NOTE = 32 };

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

/* Values of types that the metadata does not use are left out. msgpack-c limits the depth. */
static json_t *to_json(msgpack_object object) {
    const msgpack_object_union via = object.via;
    if (object.type == MSGPACK_OBJECT_POSITIVE_INTEGER || object.type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return json_integer(via.i64);
    if (object.type == MSGPACK_OBJECT_BOOLEAN)
        return json_boolean(via.boolean);
    if (object.type == MSGPACK_OBJECT_STR)
        return json_stringn(via.str.ptr, via.str.size);
    json_t *json = object.type == MSGPACK_OBJECT_ARRAY ? json_array()
                   : object.type == MSGPACK_OBJECT_MAP ? json_object()
                                                       : NULL;
    for (uint32_t at = 0; json_is_array(json) && at < via.array.size; at++)
        json_array_append_new(json, to_json(via.array.ptr[at]));
    for (uint32_t at = 0; json_is_object(json) && at < via.map.size; at++) {
        const msgpack_object_kv *pair = &via.map.ptr[at];
        if (pair->key.type == MSGPACK_OBJECT_STR)
            json_object_setn_new(json, pair->key.via.str.ptr, pair->key.via.str.size, to_json(pair->val));
    }
    return json;
}

/* msgpack-c allocates a list or a map by its stated count before it reads it, so one damaged byte could ask for
 * gigabytes. Each member takes a byte at least. Extension types, which the metadata never has, are refused. */
static bool counts_fit(struct reader reader) {
    enum tail { UNKNOWN, VALUE, BYTES, MEMBERS };
    static const struct {
        unsigned char first, last, width; /* The width of the number after the tag doubles from first to last. */
        enum tail tail;
    } tags[] = {{0xc4, 0xc6, 1, BYTES}, {0xca, 0xcb, 4, VALUE},   {0xcc, 0xcf, 1, VALUE},  {0xd0, 0xd3, 1, VALUE},
                {0xd9, 0xdb, 1, BYTES}, {0xdc, 0xdd, 2, MEMBERS}, {0xde, 0xdf, 2, MEMBERS}};
    for (unsigned char tag, byte; copy(&reader, &tag, 1);) {
        const bool is_short_string = tag >= 0xa0 && tag <= 0xbf, has_number = tag >= 0xc4 && tag <= 0xdf;
        enum tail tail = is_short_string ? BYTES : has_number ? UNKNOWN : VALUE;
        uint64_t number = is_short_string ? tag - 0xa0 : 0;
        for (int row = 0; has_number && row < RK_COUNT(tags); row++) {
            if (tag < tags[row].first || tag > tags[row].last)
                continue;
            tail = tags[row].tail;
            for (int left = tags[row].width << (tag - tags[row].first); left > 0 && copy(&reader, &byte, 1); left--)
                number = number << 8 | byte;
        }
        if (tail == UNKNOWN || (tail == MEMBERS && number > reader.left) || (tail == BYTES && !take(&reader, number)))
            return false;
    }
    return true;
}

static json_t *decode(const unsigned char *bytes, size_t length) {
    msgpack_unpacked unpacked = {0};
    bool is_valid = counts_fit((struct reader){bytes, length}) &&
                    msgpack_unpack_next(&unpacked, (const char *)bytes, length, NULL) == MSGPACK_UNPACK_SUCCESS;
    json_t *json = is_valid ? to_json(unpacked.data) : NULL;
    msgpack_unpacked_destroy(&unpacked);
    return json;
}

static json_t *read_notes(struct reader notes) {
    static const char owner[] = "AMDGPU";
    for (Elf64_Nhdr note; copy(&notes, &note, sizeof note);) {
        const unsigned char *name = take(&notes, (uint64_t)rk_round_up(note.n_namesz, 4));
        const unsigned char *body = take(&notes, (uint64_t)rk_round_up(note.n_descsz, 4));
        if (!name || !body)
            break;
        if (note.n_type == METADATA_NOTE && note.n_namesz == sizeof owner && memcmp(name, owner, sizeof owner) == 0)
            return decode(body, note.n_descsz);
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

static int count_in(const json_t *kernel, const char *key) {
    return (int)rk_min(rk_max(json_integer_value(json_object_get(kernel, key)), 0), INT_MAX);
}

struct rk_resources rk_metadata_resources(const json_t *kernel) {
    return (struct rk_resources){.registers = count_in(kernel, ".vgpr_count"), /* It includes the AGPRs. */
                                 .lds_bytes = count_in(kernel, ".group_segment_fixed_size"),
                                 .scratch_bytes = count_in(kernel, ".private_segment_fixed_size"),
                                 .spills = count_in(kernel, ".vgpr_spill_count")};
}
