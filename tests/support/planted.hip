/* A plain CPU kernel for one rcr GEMM in bf16 or fp32, with a fault of choice. It is compiled behind faults.h,
 * kernels/tile/arguments.h and core/shared/cpu_task.h, and can pass for the general kernel. */
static int calls;

static unsigned bits_of(float value) {
    return __builtin_bit_cast(unsigned, value);
}

static float to_bf16(float value, int truncates) {
    const unsigned bits = bits_of(value);
    return __builtin_bit_cast(float, (truncates ? bits : bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U);
}

static float get(const void *base, long long index) {
    if (DTYPE == TYPE_FP32)
        return ((const float *)base)[index];
    return __builtin_bit_cast(float, (unsigned)((const unsigned short *)base)[index] << 16);
}

static void put(void *base, long long index, float value, int truncates) {
    if (DTYPE == TYPE_FP32)
        ((float *)base)[index] = value;
    else
        ((unsigned short *)base)[index] = value != value ? 0x7fff : bits_of(to_bf16(value, truncates)) >> 16;
}

static float toward_zero(double value) {
    const float nearest = (float)value;
    return __builtin_fabs(nearest) > __builtin_fabs(value) ? __builtin_bit_cast(float, bits_of(nearest) - 1) : nearest;
}

static float dot(const struct product_arguments *gemm, enum fault fault, int row, int column) {
    const void *a = gemm->a.data;
    if (fault == ASSUMES_ALIGNMENT)
        a = (const void *)((unsigned long)a & ~31UL);
    const int depth = fault == SUMS_HALF_OF_K ? gemm->out.k / 2 : gemm->out.k;
    float sum = 0, partial = 0;
    double four = 0;
    for (int step = 0; step < depth; step++) {
        const int k = fault == CHANGES_ITS_ORDER && calls % 2 ? depth - 1 - step : step;
        const float term = get(a, row * gemm->a.row_stride + k) * get(gemm->b.data, column * gemm->b.row_stride + k);
        if (fault == TRUNCATES) {
            four += term;
            if (k % 4 == 3 || k == depth - 1) {
                sum = toward_zero(sum + four);
                four = 0;
            }
        } else if (fault != DROPS_ONE_TERM || k != depth / 3) {
            sum += term;
        }
        if (fault == KEEPS_BF16_PARTIALS && (k == depth / 2 || k == depth - 1)) {
            partial += to_bf16(sum, 0);
            sum = 0;
        }
    }
    return fault == READS_PADDING ? sum + 0 * get(a, row * gemm->a.row_stride + depth) : sum + partial;
}

static void multiply(const struct product_arguments *gemm, enum fault fault) {
    for (int index = 0; index < gemm->out.m * gemm->out.n - (fault == SKIPS_LAST_ELEMENT); index++) {
        const int row = index / gemm->out.n, column = index % gemm->out.n;
        float value = (float)gemm->out.alpha * dot(gemm, fault, row, column);
        if (BETA || fault == READS_OUTPUT)
            value += (float)gemm->out.beta * get(gemm->out.c, row * gemm->out.ldc + column);
        if (fault == NEEDS_CLEAN_WORKSPACE)
            value += *(const float *)gemm->out.partials;
        put(gemm->out.c, row * gemm->out.ldc + column, value, fault == TRUNCATES_OUTPUT);
    }
}

__attribute__((visibility("default"))) void gemm_general(const struct product_arguments *gemm,
                                                         const struct cpu_task *task) {
    const enum fault fault = FAULT ? FAULT : gemm->grid.works;
    if (task->group[0] > 0 || fault == DOES_NOTHING)
        return;
    calls++;
    if (fault == CRASHES || (fault == CRASHES_LATER && calls > 1))
        __builtin_trap();
    for (volatile int turn = 0; fault == HANGS || (fault == IS_SLOW && turn < 50000000);
         turn = fault == HANGS ? 0 : turn + 1)
        continue;
    multiply(gemm, fault);
    if (fault == WRITES_PAST_END || fault == WRITES_BEFORE_START || fault == WRITES_PADDING)
        put(gemm->out.c,
            fault == WRITES_PAST_END  ? gemm->out.m * gemm->out.ldc
            : fault == WRITES_PADDING ? gemm->out.n
                                      : -1,
            1, 0);
    if (fault == ADDS_PAST_END)
        put(gemm->out.c, gemm->out.m * gemm->out.ldc, get(gemm->out.c, gemm->out.m * gemm->out.ldc) + 1, 0);
    if (fault == CHANGES_INPUT)
        put((void *)gemm->b.data, 3, 64, 0);
    if (fault == OVERRUNS_WORKSPACE)
        ((char *)gemm->out.partials)[PLANTED_WORKSPACE] = 0;
}
