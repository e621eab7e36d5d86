/* Users' kernels on both GPUs: gives them C linkage, and checks their signatures against the space file. */
#if !RK_HAS_LINKAGE
#undef __global__
#define __global__ extern "C" __attribute__((global))
#endif

/* Arguments of one kind are passed alike: pointers, integers of one size, or reals of one size. */
template <class Type> struct rk_kind {
    static constexpr int value = sizeof(Type);
};
template <class Type> struct rk_kind<Type *> {
    static constexpr int value = 0;
};
template <> struct rk_kind<float> {
    static constexpr int value = -4;
};
template <> struct rk_kind<double> {
    static constexpr int value = -8;
};

template <int... Kinds, class... Types> constexpr bool rk_takes(void (*)(Types...)) {
    if constexpr (sizeof...(Kinds) == sizeof...(Types))
        return ((Kinds == rk_kind<Types>::value) && ...);
    else
        return false;
}

#define RK_CHECK_ARGUMENTS(name, ...)                                               \
    constexpr bool rk_arguments_match = rk_takes<__VA_ARGS__>((decltype(name) *)0); \
    static_assert(rk_arguments_match, #name " takes other arguments than the space file lists");
