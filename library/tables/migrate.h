/* Brings what earlier releases stored up to date, as it is read. Nothing else looks at a format's version. */
#ifndef RK_MIGRATE_H
#define RK_MIGRATE_H

#include "library/tables/table.h"

/* `format` is the one that the table was stored in. */
void rk_migrate_table(int format, struct rk_table *table);

#endif
