/* The locks of a results folder. They hold between threads, processes and NFS clients, and end with their holder. */
#pragma once

#include "core/base/error.h"

/* Waits until no other writer has the folder, which it makes if need be. Returns the lock, or -1. Readers go on. */
int rk_lock_for_writing(const char *folder, rocke_error *error);

/* Waits for the readers to finish, and keeps new ones out until the writer unlocks. Call it just before replacing
 * tables, so that they change together with each other and with their code objects. */
void rk_lock_out_readers(int lock);

/* Waits while tables are being replaced. Returns the lock, or -1 if the folder has no lock file or takes no locks. */
int rk_lock_for_reading(const char *folder);

/* Accepts -1. */
void rk_unlock(int lock);
