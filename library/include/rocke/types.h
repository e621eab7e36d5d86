/* The errors and element types that every part of librocke shares. */
#ifndef ROCKE_TYPES_H
#define ROCKE_TYPES_H

#define ROCKE_API __attribute__((visibility("default")))

typedef enum rocke_status {
    ROCKE_OK = 0,
    ROCKE_REJECTED = 1,    /* A check found something: an invalid configuration, a wrong result, a strict miss. */
    ROCKE_BAD_INPUT = 2,   /* An argument or a file is wrong. */
    ROCKE_UNAVAILABLE = 3, /* It cannot be done here: no such device or compiler, or too little memory. */
    ROCKE_DEVICE_FAULT = 4 /* The device's runtime failed; its context may be unusable. */
} rocke_status;

/* Filled by a call that fails. Every function accepts NULL in its place. */
typedef struct rocke_error {
    rocke_status status;
    char message[1020]; /* One line, always terminated. */
} rocke_error;

/* The numbers are part of the ABI. */
typedef enum rocke_dtype {
    ROCKE_DTYPE_DEFAULT = 0, /* "As the field's description says", usually the same as another operand. */
    ROCKE_BF16 = 1,
    ROCKE_FP16 = 2,
    ROCKE_FP32 = 3,
    ROCKE_TF32 = 4, /* Stored as fp32; multiplied with a 10-bit fraction. */
    ROCKE_FP64 = 5,
    ROCKE_INT8 = 6,
    ROCKE_INT32 = 7,
    ROCKE_FP8 = 8, /* OCP E4M3. */
    ROCKE_BF8 = 9, /* OCP E5M2. */
    ROCKE_FP8_FNUZ = 10,
    ROCKE_BF8_FNUZ = 11,
    ROCKE_MXFP8 = 12,
    ROCKE_MXBF8 = 13,
    ROCKE_MXFP6 = 14,
    ROCKE_MXBF6 = 15,
    ROCKE_MXFP4 = 16,
    ROCKE_E8M0 = 17 /* An MX block scale. */
} rocke_dtype;

#endif
