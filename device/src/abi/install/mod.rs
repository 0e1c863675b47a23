//! The one macro that puts a kernel crate on warpheap, under either compiler.

#[cfg(target_arch = "nvptx64")]
pub mod allocator;
#[cfg(all(target_arch = "nvptx64", not(target_feature = "compute_50")))]
pub mod builtins;
#[cfg(all(target_feature = "compute_50", not(warpheap_sanitize)))]
mod cuda_std;
pub mod record;
#[cfg(target_arch = "nvptx64")]
pub mod stop;

/// Makes warpheap serve the `Vec`s and `Box`es of a kernel crate. Call it once, at the crate's root.
///
/// | | `install!()` | `install!(panic_handler)` |
/// |---|---|---|
/// | Plain rustc | The global allocator, and `memcmp` and its kin | Also a panic handler whose message reaches the host |
/// | rust-cuda | `malloc` and `free`, which `cuda_std`'s allocator calls | The same, since `cuda_std` has a panic handler |
/// | Any other target | Nothing | Nothing |
///
/// ```
/// warpheap_device::install!(panic_handler);
/// ```
#[macro_export]
macro_rules! install {
    () => {
        $crate::__install! { allocator }
    };
    (panic_handler) => {
        $crate::__install! { allocator }
        $crate::__install! { panic_handler }
    };
}

#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __install {
    ($part:ident) => {};
}

#[cfg(all(target_arch = "nvptx64", not(target_feature = "compute_50")))]
#[doc(hidden)]
#[macro_export]
macro_rules! __install {
    (allocator) => {
        #[allow(unexpected_cfgs, reason = "warpheap-build sets it")]
        const _: () = {
            use $crate::internal::install::allocator::Installed;

            #[global_allocator]
            static ALLOCATOR: Installed<{ cfg!(warpheap_inline) }> = Installed;
        };
        $crate::__install! { export builtins:
            memcmp(left: *const u8, right: *const u8, bytes: usize) -> i32;
            bcmp(left: *const u8, right: *const u8, bytes: usize) -> i32;
            memcpy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8;
            memmove(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8;
            memset(to: *mut u8, value: i32, bytes: usize) -> *mut u8;
            strlen(text: *const u8) -> usize;
        }
    };
    (panic_handler) => {
        const _: () = {
            #[panic_handler]
            fn panic(info: &::core::panic::PanicInfo) -> ! {
                $crate::internal::install::stop::for_panic(info)
            }
        };
    };
    (export builtins: $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        const _: () = {$(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the caller keeps C's contract for this function.
                unsafe { $crate::internal::install::builtins::$name($($argument),*) }
            }
        )*};
    };
}

// Only rust-cuda's back end has the `compute_` features.
#[cfg(all(target_arch = "nvptx64", target_feature = "compute_50"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __install {
    // Naming the crate links it, and so its `malloc` and `free`.
    (allocator) => {
        const _: $crate::WarpHeap = $crate::WarpHeap;
    };
    (panic_handler) => {};
}
