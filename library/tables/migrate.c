/* One function for each step from a format to the next. */
#include "library/tables/migrate.h"

#include "core/base/hash.h"

#include <string.h>

/* In format 1, the table of a user's kernel may hold code that was compiled before the source was last edited. Such a
 * row is recognised by its source hash, which then covered the user's text alone, comments included. It loses its code.
 */
static void table_from_format_1(struct rk_table *table) {
    if (!table->family->definition)
        return;
    const struct rk_kernel *kernel = table->family->kernels[0];
    const char *text = kernel->text[table->target.arch->vendor];
    uint64_t hash = text ? rk_hash_string(text, (uint64_t)kernel->abi) : 0;
    for (size_t index = 0; index < rk_table_size(table); index++) {
        struct rk_row *row = rk_table_at(table, index);
        if (row->code.source != hash)
            row->code.abi = 0;
    }
}

void rk_migrate_table(int format, struct rk_table *table) {
    if (format < 2)
        table_from_format_1(table);
}
