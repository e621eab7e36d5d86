/* The compilers behind compile.h: finding the one for an arch, and running it on a source text. */
#pragma once

#include "tuner/compile/compile.h"

enum { RK_MAX_OPTIONS = 24, RK_OPTION_TEXT = 64, RK_TARGET_TEXT = 32, RK_OBJECT_LIMIT = 256 << 20 };

/* Before a target, in the names that COMGR knows it by. */
#define RK_ISA_PREFIX "amdgcn-amd-amdhsa--"

enum rk_compiler_kind { RK_CLANG, RK_COMGR, RK_NVRTC };

/* A compiler set up for one arch. It holds no pointers, so that it can be sent to a worker. */
struct rk_compiler {
    enum rk_compiler_kind kind;
    enum rk_vendor vendor;
    char identity[RK_COMPILER_TEXT];
    char target[RK_TARGET_TEXT];
    char program[PATH_MAX]; /* Only clang has one. */
    char folders[PATH_MAX]; /* Where it looks for headers, separated by colons. */
    int option_count;
    char options[RK_MAX_OPTIONS][RK_OPTION_TEXT];
};

/* What one run of a compiler gave. Empty when zeroed. */
struct rk_build {
    struct rk_text image, log;
    struct rk_resources resources;
    bool timed_out;
};

/* The search is made once for each arch, and its result lives for ever. */
const struct rk_compiler *rk_compiler_find(const struct rk_arch *arch, rocke_error *error);

/* Gives the compiler's identity with the hash of the headers that rk_headers_hash finds for the kernel. */
void rk_compiler_identify(const struct rk_compiler *compiler, const struct rk_family *family,
                          const struct rk_kernel *kernel, char identity[RK_COMPILER_TEXT]);

/* Compiles once, in this process. */
bool rk_compiler_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build,
                     rocke_error *error);
void rk_build_free(struct rk_build *build);

/* Fills `error` with the most telling line of a compiler's output, or else with `otherwise`. The status is
 * ROCKE_UNAVAILABLE if either shows a fault of the machine, and else ROCKE_REJECTED. */
bool rk_compiler_refused(const struct rk_text *log, const char *otherwise, rocke_error *error);

/* True if a refusal's message is of an error in the source itself. */
bool rk_compiler_blames_source(const char *message);

/* Each backend has these two. `find` gets a compiler with only its vendor, target and that vendor's options set. */
bool rk_clang_find(struct rk_compiler *compiler, rocke_error *error);
bool rk_comgr_find(struct rk_compiler *compiler, rocke_error *error);
bool rk_nvrtc_find(struct rk_compiler *compiler, rocke_error *error);
bool rk_clang_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build, rocke_error *error);
bool rk_comgr_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build, rocke_error *error);
bool rk_nvrtc_run(const struct rk_compiler *compiler, const char *source, struct rk_build *build, rocke_error *error);

/* The COMGR that compiles, for rk_library_bind; NULL if there is none. */
void *rk_comgr_library(rocke_error *error);

/* For backends: appends options, which are separated by spaces. */
RK_PRINTF(2) void rk_compiler_add_options(struct rk_compiler *compiler, const char *format, ...);

/* For backends: names a compiler library by its version and its build, since one version spans many releases. */
void rk_compiler_name_library(struct rk_compiler *compiler, const char *name, int major, int minor, void *library);
