/* Where rocke-tune keeps what it can make again. */
#pragma once

#include "core/base/files.h"

/* ROCKE_CACHE if that is set, else rocke-tune/objects in the user's cache folder. The folder is made if missing. */
bool rk_cache_folder(char path[PATH_MAX], rocke_error *error);
