/* The reader of a table's rows must accept and refuse exactly what Jansson does, and give the same values. */
#include "library/tables/members.h"
#include "tests/support/testing.h"

#include <string.h>

static void write_object(uint64_t *seed, struct rk_text *text) {
    static const char *const keys[] = {"\"m\": ", "\"n\":",          " \"time_us\": ", "\"p\":\n",
                                       "\"m\":",  " \"a,\\\"}\" : ", "\"\\u006d\": "};
    static const char *const values[] = {"1",     "12",    "0.5", "\"x,y\"", "{\"a\": [1, 2], \"b\": 3}",
                                         "1e-05", "-0.25", "null"};
    enum { USUAL_KEYS = 4 }; /* The others are repeats, or have escapes. */
    rk_text_printf(text, "{");
    for (int index = 0; index < RK_COUNT(keys); index++) {
        if (test_random_in(seed, 0, 9) < (index < USUAL_KEYS ? 1 : 9))
            continue;
        rk_text_printf(text, "%s%s", text->length > 1 ? "," : "", keys[index]);
        if (test_random(seed) % 2)
            rk_text_printf(text, "%s", values[test_random_in(seed, 0, RK_COUNT(values) - 1)]);
        else
            rk_text_printf(text, "%.*f", (int)test_random_in(seed, 1, 16),
                           (double)test_random_in(seed, 0, 1 << 20) / 997);
    }
    rk_text_printf(text, "}");
    static const char damage[] = "{}[],:\"\\ .0-e";
    if (test_random(seed) % 4 == 0)
        text->data[test_random(seed) % text->length] = damage[test_random(seed) % strlen(damage)];
}

static void agrees_with_jansson(void **state) {
    (void)state;
    enum { TEXTS = 30000 };
    struct rk_value_cache cache = {0};
    uint64_t seed = 1;
    int refused = 0;
    for (int trial = 0; trial < TEXTS; trial++) {
        struct rk_text *text = &(struct rk_text){0};
        write_object(&seed, text);
        json_error_t syntax;
        json_t *expected = json_loadb(text->data, text->length, JSON_REJECT_DUPLICATES, NULL);
        json_t *found = rk_members_parse(&cache, text->data, text->length, &syntax);
        if (expected ? !json_equal(found, expected) : found != NULL)
            test_fail("another result than Jansson's for %s", text->data);
        refused += !expected;
        json_decref(expected);
        json_decref(found);
        rk_text_free(text);
    }
    assert_in_range(refused, TEXTS / 10, TEXTS / 2);
    rk_value_cache_free(&cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_jansson)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
