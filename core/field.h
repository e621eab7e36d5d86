/* Named integers. Problems and parameters are both lists of fields, so that tables, journals, workloads and
 * expressions treat every family alike. */
#pragma once

#include "core/base/error.h"

#include <stdint.h>

enum rk_field_kind {
    RK_INTEGER,
    RK_CHOICE, /* An index into `choices`, written as its name. */
    RK_SHAPE   /* Three numbers below 1000, written as in "16x16x32"; see RK_SHAPE_OF. */
};

enum rk_field_flag {
    RK_COMPILED = 1,  /* A macro of the device code, in upper case: another value needs another code object. */
    RK_IN_SHAPE = 2,  /* Problems only: one of the numbers of `--shape`, which has them in the fields' order. */
    RK_DERIVED = 4,   /* Problems only: follows from the others, and is never read from or written to a file. */
    RK_SHOWN = 8,     /* Problems only: written even when it has its default. */
    RK_ADDED = 16,    /* Parameters only: older files lack it, and it reads as 0, which their code objects expect. */
    RK_GENERIC = 32,  /* Parameters only: above 0, one code object serves several classes; see rk_kernel.generalise. */
    RK_SHORTCUT = 64, /* Problems only: a derived flag, such as alignment. Code compiled for 0 also serves 1. */
    RK_QUIET = 128,   /* With RK_ADDED: it is rarely set, and is not written when it is 0. */
    RK_TAKES_WORKSPACE = 256 /* Parameters only: dispatch may set it to 0, to stay within a workspace limit. */
};

struct rk_field {
    const char *name;
    enum rk_field_kind kind;
    unsigned flags;
    int64_t minimum, maximum;   /* RK_INTEGER only. */
    const char *const *choices; /* RK_CHOICE only; ended by NULL. */
};

#define RK_SHAPE_OF(m, n, k) ((m) * 1000000 + (n) * 1000 + (k))
#define RK_SHAPE_M(shape) ((int)((shape) / 1000000))
#define RK_SHAPE_N(shape) ((int)((shape) / 1000 % 1000))
#define RK_SHAPE_K(shape) ((int)((shape) % 1000))

enum { RK_FIELD_TEXT = 24 };

/* The index of the field, or -1. */
int rk_field_find(const struct rk_field *fields, int count, const char *name);

/* The same, but -1 comes with an error that calls the name an unknown `kind`, and suggests another. */
int rk_field_look_up(const struct rk_field *fields, int count, const char *name, const char *kind, rocke_error *error);

/* Both give ROCKE_BAD_INPUT, with the field's name and what it takes. Parsing ignores letter case. */
bool rk_field_check(const struct rk_field *field, int64_t value, rocke_error *error);
bool rk_field_parse(const struct rk_field *field, const char *text, int64_t *value, rocke_error *error);

/* The text of a checked value: `buffer`, or a choice's own name. */
const char *rk_field_format(const struct rk_field *field, int64_t value, char buffer[RK_FIELD_TEXT]);
