/* Data files and device code, built into the binary. librocke has only some of them: see cmake/embed.cmake. */
#pragma once

struct rk_embedded_file {
    const char *path; /* From the project's root, as in "spaces/catalog.json". */
    const char *text;
};

/* Sorted by path, and ended by a NULL path. */
extern const struct rk_embedded_file rk_embedded_files[];

/* The file's text, or NULL. */
const char *rk_embedded(const char *path);
