//! The C functions that `core` calls and that no library provides on a GPU.
//!
//! # Safety
//! Each has the contract of its namesake in C.

#![allow(clippy::missing_safety_doc, reason = "stated once, above")]

use core::ptr;

#[inline]
pub unsafe fn memcmp(left: *const u8, right: *const u8, bytes: usize) -> i32 {
    // SAFETY: both cover `bytes` bytes.
    let difference = |i| unsafe { i32::from(*left.add(i)) - i32::from(*right.add(i)) };
    (0..bytes).map(difference).find(|&d| d != 0).unwrap_or(0)
}

pub use memcmp as bcmp;

// LLVM expands the next three into loops on this target, so they never call themselves.

#[inline]
pub unsafe fn memcpy(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    // SAFETY: both cover `bytes` bytes, and do not overlap.
    unsafe { ptr::copy_nonoverlapping(from, to, bytes) };
    to
}

#[inline]
pub unsafe fn memmove(to: *mut u8, from: *const u8, bytes: usize) -> *mut u8 {
    // SAFETY: both cover `bytes` bytes.
    unsafe { ptr::copy(from, to, bytes) };
    to
}

#[inline]
pub unsafe fn memset(to: *mut u8, value: i32, bytes: usize) -> *mut u8 {
    // SAFETY: `to` covers `bytes` bytes.
    unsafe { ptr::write_bytes(to, value as u8, bytes) };
    to
}

#[inline]
pub unsafe fn strlen(text: *const u8) -> usize {
    // SAFETY: the text ends with a zero.
    (0..).take_while(|&i| unsafe { *text.add(i) } != 0).count()
}
