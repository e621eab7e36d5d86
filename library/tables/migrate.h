/* Brings the tables of earlier releases up to date as they are read. Nothing else looks at a table's format. */
#pragma once

#include "library/tables/table.h"

/* `format` is the one that the table was stored in. */
void rk_migrate_table(int format, struct rk_table *table);
