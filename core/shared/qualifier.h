/* DEVICE marks a function of device code. Where the host shares such code, it is an ordinary one.
 *
 * Compile-time inputs: none. */
#pragma once

#ifndef RK_ON_CPU
#define DEVICE static inline
#elif RK_ON_AMD
#define DEVICE static inline __attribute__((device, always_inline))
#elif RK_ON_NVIDIA
#define DEVICE static __device__ __forceinline__
#else
#define DEVICE static inline __attribute__((always_inline))
#endif
