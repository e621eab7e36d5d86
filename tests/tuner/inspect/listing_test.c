/* Reading listings and code objects, and finding the main loop in them. */
#include "tests/tuner/inspect/loops.h"

#define METADATA(kernels) \
    "\t.amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:\n" kernels "...\n\t.end_amdgpu_metadata\n"
#define KERNEL(name, threads, registers, lds)                                                \
    "  - .name: " name "\n    .symbol: " name ".kd\n    .max_flat_workgroup_size: " #threads \
    "\n    .vgpr_count: " #registers "\n    .group_segment_fixed_size: " #lds                \
    "\n    .sgpr_count: 8\n    .kernarg_segment_size: 0\n"                                   \
    "    .private_segment_fixed_size: 0\n    .kernarg_segment_align: 8\n    .wavefront_size: 64\n"
#define END "s_endpgm\n"
#define FUNCTION(name, lines) ".text\n.globl " name "\n.type " name ",@function\n" name ":\n" lines END
#define DESCRIPTOR(name, registers)                                                    \
    ".rodata\n.p2align 6\n.amdhsa_kernel " name "\n.amdhsa_next_free_vgpr " #registers \
    "\n.amdhsa_next_free_sgpr 8\n.amdhsa_accum_offset 12\n.end_amdhsa_kernel\n"

static const struct rk_inspect_options four_waves = {.waves = 4, .workgroups = 1};

static void one_loop_reads_alike_in_every_form(void **state) {
    (void)state;
    static const char *const forms[] = {
        LOOP("top", LOAD MFMA ADD),
        /* A compiler's. */
        "k:  ; @k\n\t.p2align 8\n.LBB0_1:  ; =>This Inner Loop Header: Depth=1\n\t;;#ASMSTART\n\t" LOAD
        "\t;;#ASMEND\n\t.loc 1 2 3\n\t" MFMA "\t" ADD "\ts_cbranch_scc1 .LBB0_1\n; %bb.2:\n\t" END,
        /* A person's, saved on Windows. */
        "\xEF\xBB\xBF# A title\r\ndepth = 4\r\n/* top: s_nop 0\r\n s_nop 1 */ first: top:BUFFER_LOAD_DWORDX4 v[0:3], "
        "v4, "
        "s[0:3], 0 offen // a /* b\r\n\r\n" MFMA "  V_ADD_U32 v0, /* c */ v1, v2\r\nS_CBRANCH_SCC1   top  \r\n",
        /* llvm-objdump's, without labels and with them. */
        "\nk.hsaco:\tfile format elf64-amdgpu\n\nDisassembly of section .text:\n\n0000000000001600 <k>:\n"
        "\ts_nop 0 // 000000001600: BF800000\n"
        "\tbuffer_load_dwordx4 v[8:11], v7, s[0:3], 0 offen// 000000001604: E05C1000 80000807\n"
        "\tv_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]// 00000000160C: D3CD8000 04020500\n"
        "\tv_add_u32_e32 v4, v4, v5 // 000000001614: 68080B04\n"
        "\ts_cbranch_scc1 65530 // 000000001618: BF85FFFA <k+0x4>\n\t\t...\n",
        "<k>:\n<L0>:\n" LOAD MFMA ADD "s_cbranch_scc1 L0\n"};
    for (int index = 0; index < RK_COUNT(forms); index++) {
        const struct rk_function_report *report = model_listing(test_archs[index % 2], forms[index], four_waves);
        assert_int_equal(report->instructions, 4);
        assert_true(report->counts[RK_OP_MEMORY] == 1 && report->counts[RK_OP_VECTOR] == 1);
    }
}

#define WITH_REMAINDER LOOP("top", TIMES_4(LOAD MFMA)) LOOP("rest", LOAD MFMA)

static void the_path_of_one_iteration_is_found(void **state) {
    (void)state;
    static const struct {
        const char *listing;
        int instructions, products;
        const char *note; /* NULL for none. */
    } cases[] = {
        /* A prologue's loop, and a persistent kernel's outer loop. */
        {LOOP("fill", LOAD) LOOP("tile", LOAD MFMA LOOP("top", LOAD MFMA MFMA) ADD), 4, 2, NULL},
        /* Unrolled over two steps, with an exit between them. */
        {"top:\n" LOAD MFMA "s_cbranch_scc0 done\n" LOAD MFMA "s_branch top\ndone:\n" END, 6, 2, "fall through"},
        /* Loads that the last iterations skip. */
        {LOOP("top", "s_cbranch_scc0 skip\n" LOAD LOAD "skip:\n" MFMA), 5, 1, "fall through"},
        /* Only one side of an if and its else runs. */
        {LOOP("top", "s_cbranch_vccz other\n" LOAD "s_branch join\nother:\n" TIMES_4(ADD) "join:\n" MFMA), 5, 1,
         "fall"},
        /* A rare block after the end, which jumps back in. */
        {LOOP("top", LOAD "s_cbranch_vccz rare\nback:\n" MFMA) END "rare:\n" LOAD "s_branch back\n", 4, 1, "fall"},
        /* The branch that stays in the loop is the one that is taken. */
        {"top:\n" LOAD "s_cbranch_scc1 on\n" END "on:\n" MFMA "s_branch top\n", 4, 1, "unless that leaves it"},
        {WITH_REMAINDER, 9, 4, "2 loops multiply"},
        /* A tail that reads only LDS. */
        {LOOP("top", LOAD MFMA) LOOP("tail", READ MFMA MFMA), 3, 1, NULL},
        {LOOP("top", LOAD LOOP("slice", READ MFMA)), 5, 1, "to run once"},
        {LOOP("top", MFMA), 2, 1, "loads nothing"},
    };
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const struct rk_function_report *report = model_listing("gfx950", cases[index].listing, four_waves);
        assert_int_equal(report->instructions, cases[index].instructions);
        assert_int_equal(report->counts[RK_OP_MATRIX], cases[index].products);
        if (cases[index].note)
            assert_contains(rk_text_string(&report->notes), cases[index].note);
        else
            assert_int_equal(report->notes.length, 0);
        /* Its own listing gives the same result again. */
        const double cycles = report->uses->cycles;
        report = model_listing("gfx950", report->listing.data, four_waves);
        assert_true(report->instructions == cases[index].instructions && report->uses->cycles == cycles);
    }
    const struct rk_inspect_options second = {.waves = 4, .workgroups = 1, .loop = 2};
    assert_int_equal(model_listing("gfx950", WITH_REMAINDER, second)->instructions, 3);
    assert_contains(inspect_listing("gfx950", LOOP("top", MFMA), second)->failure.message, "no loop 2");
    const struct rk_function_report *none = inspect_listing("gfx950", MFMA LOOP("top", LOAD), four_waves);
    assert_true(!none->is_modelled && none->failure.status == ROCKE_OK);
}

#define PHASES LOOP("top", LOAD BARRIER MFMA BARRIER)
#define LONE(label) "s_cbranch_execz " label "\n" BARRIER label ":\n"

static void a_lone_barrier_before_the_loop_means_ping_pong(void **state) {
    (void)state;
    static const struct {
        const char *listing;
        bool is_staggered;
    } cases[] = {{BARRIER LONE("ahead") PHASES LONE("even") END, true},
                 {"s_cbranch_scc1 wait\nahead:\n" PHASES END "wait:\n" BARRIER "s_branch ahead\n", true},
                 {BARRIER PHASES, false},
                 {PHASES LONE("after") END, false},
                 {LONE("ahead") LONE("even") PHASES, false},
                 {"s_cbranch_scc1 filled\n" LOAD BARRIER "filled:\n" PHASES, false}};
    struct rk_inspect_options options = {.waves = 8, .workgroups = 1};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const struct rk_function_report *report = model_listing("gfx942", cases[index].listing, options);
        assert_int_equal(report->is_staggered, cases[index].is_staggered);
        assert_int_equal(strstr(rk_text_string(&report->notes), "ping-pong") != NULL, cases[index].is_staggered);
    }
    options.stagger = RK_STAGGER_OFF;
    assert_false(model_listing("gfx942", cases[0].listing, options)->is_staggered);
}

#define WITH(threads, registers, lds) \
    FUNCTION("k", LOOP("top", LOAD MFMA)) METADATA(KERNEL("k", threads, registers, lds))

/* A SIMD has 512 registers a lane, in eights, and 8 waves. The unit has 64 KB of LDS, in blocks of 512 bytes. */
static void workgroups_follow_from_registers_and_lds(void **state) {
    (void)state;
    static const struct {
        const char *listing;
        int workgroups;
        const char *limit;
    } cases[] = {{WITH(256, 256, 1024), 2, "registers"}, {WITH(256, 257, 0), 1, "registers"},
                 {WITH(256, 169, 1024), 2, "registers"}, {WITH(512, 128, 1024), 2, "registers"},
                 {WITH(256, 64, 21504), 3, "LDS"},       {WITH(256, 64, 21505), 2, "LDS"},
                 {WITH(256, 16, 1024), 8, "waves"}};
    const struct rk_inspect_options nothing = {0};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        const struct rk_function_report *report = model_listing("gfx942", cases[index].listing, nothing);
        assert_int_equal(report->workgroups, cases[index].workgroups);
        assert_string_equal(report->workgroups_limit, cases[index].limit);
    }
    assert_contains(inspect_listing("gfx942", WITH(256, 64, 0), nothing)->failure.message, "give --workgroups");
    assert_contains(inspect_listing("gfx942", WITH(1024, 64, 8), nothing)->failure.message, "give --waves");
    assert_contains(inspect_listing("gfx942", WITH(512, 264, 8), nothing)->failure.message, "more registers");
}

/* The second's metadata leaves out the AGPRs that its descriptor asks for. */
#define FIRST FUNCTION("one", LOOP("a", LOAD MFMA)) DESCRIPTOR("one", 16)
#define SECOND FUNCTION("two", LOOP("b", LOAD BARRIER MFMA MFMA "s_waitcnt vmcnt(1)\n")) DESCRIPTOR("two", 264)
static const char two_kernels[] = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"\n" FIRST SECOND METADATA(
    KERNEL("one", 256, 16, 65536) KERNEL("two", 256, 12, 64));

static const char *assemble_two_kernels(void) {
    test_write("two.s", two_kernels);
    expect(0, "", "clang -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib two.s -o two.hsaco");
    return test_path("two.hsaco");
}

static void each_kernel_of_a_file_gets_its_own_loop(void **state) {
    (void)state;
    const char *const paths[] = {test_path("two.s"), assemble_two_kernels()};
    for (int is_object = 0; is_object < 2; is_object++) {
        struct rk_inspection inspection;
        rocke_error error;
        assert_ok(rk_inspect_file(paths[is_object], NULL, &(struct rk_inspect_options){0}, &inspection, &error), error);
        assert_string_equal(inspection.arch->name, "gfx942");
        assert_int_equal(inspection.functions.count, 2);
        const struct rk_function_report *reports = inspection.functions.items;
        assert_true(reports[0].instructions == 3 && reports[0].resources.registers == 16);
        assert_int_equal(reports[1].instructions, 6);
        assert_int_equal(reports[1].resources.registers, is_object ? 264 : 12);
        rk_inspection_free(&inspection);
    }
}

static void what_cannot_be_read_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"s_nop 0\n.rept 4\n" MFMA ".endr\n", "bad.s: line 2: .rept needs an assembler"},
        {".macro step\n", "line 1: .macro needs"},
        {"s_nop 0\n1:\n" MFMA "s_branch 1b\n", "line 2: a label that is a number"},
        {METADATA(KERNEL("k", 64, 8, 8)) "k:\nk:\n", "line 18: the label k is defined twice"},
        {".amdgpu_metadata\n---\n", "line 1: the metadata has no .end"},
        {METADATA(" " TIMES_16("[[") TIMES_16("]]") "\n"), "cannot read the metadata"},
        {"s_nop 0 // 000000001600: BF800000\ns_nop 0 // 000000001600: BF800000\n", "line 2: address"},
        {"", "no AMD instructions"},
        {"m,n,k\n1,2,3\n", "no AMD instructions"},
        {"__CLANG_OFFLOAD_BUNDLE__", "--unbundle"},
        {"\177ELF", "not an AMD code object"},
        {".amdgcn_target \"amdgcn-amd-amdhsa--gfx950:xnack-\"\n" END, "it is for gfx950, not gfx942"}};
    for (int index = 0; index < RK_COUNT(cases); index++) {
        struct rk_inspection inspection;
        rocke_error error;
        assert_false(rk_inspect_file(test_write("bad.s", cases[index][0]), rk_arch_find("gfx942"), &four_waves,
                                     &inspection, &error));
        assert_int_equal(error.status, ROCKE_BAD_INPUT);
        assert_contains(error.message, cases[index][1]);
        rk_inspection_free(&inspection);
    }
}

static void code_past_the_limits_is_refused(void **state) {
    (void)state;
    struct rk_text long_loop = {0}, many_loops = {0};
    rk_text_printf(&long_loop, "top:\n");
    for (int index = 0; index < RK_MAX_LOOP_INSTRUCTIONS; index++) {
        rk_text_printf(&long_loop, MFMA);
        rk_text_printf(&many_loops, "l%d:\n" MFMA "s_cbranch_scc1 l0\n", index);
    }
    rk_text_printf(&long_loop, "s_branch top\n");
    assert_contains(inspect_listing("gfx942", long_loop.data, four_waves)->failure.message, "16384 instructions");
    assert_contains(inspect_listing("gfx942", many_loops.data, four_waves)->failure.message, "1024 branches");
    rk_text_free(&long_loop);
    rk_text_free(&many_loops);
}

/* Inspects damaged bytes, and returns how many functions were modelled. Whatever fails must say why. */
static int survive(const char *path, const struct rk_text *bytes) {
    struct rk_inspection inspection;
    rocke_error error = {0};
    assert_ok(rk_file_replace(path, bytes->data, bytes->length, false, &error), error);
    if (!rk_inspect_file(path, rk_arch_find("gfx942"), &(struct rk_inspect_options){.waves = 4}, &inspection, &error))
        assert_contains(error.message, path);
    int modelled = 0;
    for (size_t index = 0; index < inspection.functions.count; index++) {
        const struct rk_function_report *report = &inspection.functions.items[index];
        assert_true(!report->is_modelled || (report->uses->busy >= 0 && report->uses->busy <= 1));
        assert_true(report->failure.status == ROCKE_OK || (*report->failure.message && !report->is_modelled));
        modelled += report->is_modelled;
    }
    rk_inspection_free(&inspection);
    return modelled;
}

static void damage_text(uint64_t *seed, struct rk_text *text) {
    static const char *const pieces[] = {"\n",
                                         ":",
                                         "/*",
                                         "*/",
                                         "//",
                                         ";",
                                         "\"",
                                         "<",
                                         ">:",
                                         "\r",
                                         "9999999999",
                                         "-",
                                         "(",
                                         "[",
                                         "&a ",
                                         "*a",
                                         "\xff",
                                         "\na:",
                                         "\ns_branch a\n",
                                         "\ns_cbranch_vccz b\n",
                                         "\ns_branch two\n",
                                         MFMA,
                                         BARRIER,
                                         END,
                                         "\ns_setprio 3\n",
                                         " // 000000001600: BF85FFFF",
                                         "\n.amdgpu_metadata\n",
                                         "\n.amdgcn_target"};
    const int64_t length = (int64_t)text->length, place = test_random_in(seed, 0, length);
    const int64_t rest = test_random(seed) % 2 ? place : test_random_in(seed, place, rk_min(place + 32, length));
    struct rk_text changed = {0};
    rk_text_printf(&changed, "%.*s%s%s", (int)place, text->data, pieces[test_random(seed) % RK_COUNT(pieces)],
                   text->data + rest);
    rk_text_free(text);
    *text = changed;
}

static void damaged_listings_never_crash(void **state) {
    (void)state;
    uint64_t seed = 5;
    const char *path = test_path("damaged.s");
    const int rounds = test_is_full() ? 8000 : 1000;
    int modelled = 0;
    for (int round = 0; round < rounds; round++) {
        struct rk_text text = {0};
        rk_text_printf(&text, "%s", two_kernels);
        for (int64_t changes = test_random_in(&seed, 1, 6); changes > 0; changes--)
            damage_text(&seed, &text);
        modelled += survive(path, &text);
        rk_text_free(&text);
    }
    assert_true(modelled > rounds / 8 && modelled < rounds * 3 / 2);
}

static void damaged_code_objects_never_crash(void **state) {
    (void)state;
    uint64_t seed = 6;
    const char *whole = assemble_two_kernels(), *path = test_path("damaged.hsaco");
    int modelled = 0;
    for (int round = 0; round < (test_is_full() ? 300 : 20); round++) {
        struct rk_text image = {0};
        assert_true(rk_file_read(whole, SIZE_MAX, &image, NULL));
        /* Most of the file is padding, so only bytes that are not zero change. */
        for (int64_t changes = test_random_in(&seed, 1, 6); changes > 0;) {
            char *byte = &image.data[test_random(&seed) % image.length];
            changes -= *byte != 0;
            *byte = (char)(*byte ? test_random(&seed) : 0);
        }
        modelled += survive(path, &image);
        rk_text_free(&image);
    }
    assert_true(modelled > 0);
}

/* Under the address sanitizer, allocating for that many would abort. */
static void a_count_past_the_metadatas_end_is_refused(void **state) {
    (void)state;
    struct rk_text image = {0};
    assert_true(rk_file_read(assemble_two_kernels(), SIZE_MAX, &image, NULL));
    char *key = memmem(image.data, image.length, "amdhsa.kernels", strlen("amdhsa.kernels"));
    assert_non_null(key);
    memset(key + strlen("amdhsa.kernels"), 0xdf, 5); /* A map, and its count of 3.7 billion. */
    assert_int_equal(survive(test_path("huge.hsaco"), &image), 0);
    rk_text_free(&image);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_loop_reads_alike_in_every_form),
        cmocka_unit_test(the_path_of_one_iteration_is_found),
        cmocka_unit_test(a_lone_barrier_before_the_loop_means_ping_pong),
        cmocka_unit_test(workgroups_follow_from_registers_and_lds),
        cmocka_unit_test(each_kernel_of_a_file_gets_its_own_loop),
        cmocka_unit_test(what_cannot_be_read_is_named),
        cmocka_unit_test(code_past_the_limits_is_refused),
        cmocka_unit_test(damaged_listings_never_crash),
        cmocka_unit_test(damaged_code_objects_never_crash),
        cmocka_unit_test(a_count_past_the_metadatas_end_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
