//! Loops over long strings, on the vector instructions that the baseline x86-64 target leaves out.

/// Runs `kernel`, compiled for AVX-512 and AVX2 too, and chosen by the processor. Whatever it calls must be inlined into it.
#[inline(always)]
#[allow(unsafe_code)]
pub fn vectorised<R>(kernel: impl FnOnce() -> R) -> R {
    // Processors that can count bits in wide registers no longer slow down for using them.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vpopcntdq") && is_x86_feature_detected!("avx512bw") {
        #[target_feature(enable = "avx512vpopcntdq,avx512bw")]
        fn widest<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: the processor has both features.
        return unsafe { widest(kernel) };
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn wide<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: the processor has both features.
        return unsafe { wide(kernel) };
    }
    kernel()
}
