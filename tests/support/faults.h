/* What the planted kernel can do wrong; shared with its device code. */
#pragma once

enum fault {
    NO_FAULT,
    TRUNCATES, /* As a matrix unit does, after every four products. That is no fault. */
    IS_SLOW,   /* Nor is this. */
    DOES_NOTHING,
    SUMS_HALF_OF_K,
    DROPS_ONE_TERM,
    SKIPS_LAST_ELEMENT,
    KEEPS_BF16_PARTIALS,
    TRUNCATES_OUTPUT,
    WRITES_PAST_END,
    ADDS_PAST_END,
    WRITES_BEFORE_START,
    WRITES_PADDING,
    OVERRUNS_WORKSPACE,
    CHANGES_INPUT,
    READS_PADDING,
    READS_OUTPUT,
    NEEDS_CLEAN_WORKSPACE,
    ASSUMES_ALIGNMENT,
    CHANGES_ITS_ORDER,
    CRASHES,
    CRASHES_LATER,
    HANGS
};

enum { PLANTED_WORKSPACE = 256 };
