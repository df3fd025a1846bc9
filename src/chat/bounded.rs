//! Work that a model's files dictate, run within limits on memory and time.
//!
//! The template engine's fuel misses some work, such as a wide `format` or comparing lists that hold each other. So the
//! work gets a thread whose heap and stack are checked at each allocation. A thread cannot be ended from outside, nor
//! can an allocation fail without ending the process, so one that passes a limit is put to sleep and the caller gets
//! an error.

use anyhow::{Result, bail};
use bytesize::ByteSize;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{cell::Cell, thread, time::Duration};

/// Values and expressions are walked recursively. Only the part of it that is used takes memory.
const STACK_BYTES: usize = 64 << 20;
const WAITS_PER_SECOND: u32 = 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub memory: ByteSize,
    pub seconds: u32,
}

pub fn run<T: Send + 'static>(limits: Limits, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::sync_channel(1);
    thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        ALLOWANCE.set(Some(Allowance { bytes: limits.memory.0 as usize, stack_start: stack_position() }));
        let result = work();
        ALLOWANCE.set(None);
        sender.send(result).ok();
    })?;
    // Many short waits, so that the time a computer or a process spends suspended counts as one.
    for _ in 0..limits.seconds * WAITS_PER_SECOND {
        match receiver.recv_timeout(Duration::from_secs(1) / WAITS_PER_SECOND) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => (),
            Err(RecvTimeoutError::Disconnected) => bail!("it could not be processed"),
        }
    }
    bail!("it takes more than {} of memory or {} seconds", limits.memory, limits.seconds)
}

#[derive(Clone, Copy)]
struct Allowance {
    /// What the thread may still allocate.
    bytes: usize,
    stack_start: usize,
}

thread_local! {
    static ALLOWANCE: Cell<Option<Allowance>> = const { Cell::new(None) };
}

/// The system's allocator, with a limit on the memory that a model's chat template or tokenizer may take.
///
/// A program that loads other people's models should make it its `#[global_allocator]`. Without it, only their time is
/// limited.
pub struct LimitingAllocator;

fn count(freed: usize, taken: usize) {
    let Some(Allowance { bytes, stack_start }) = ALLOWANCE.get() else { return };
    match (bytes + freed).checked_sub(taken) {
        Some(bytes) if stack_position().abs_diff(stack_start) < STACK_BYTES / 2 => {
            ALLOWANCE.set(Some(Allowance { bytes, stack_start }));
        }
        _ => loop {
            thread::sleep(Duration::from_secs(3600));
        },
    }
}

fn stack_position() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}

// SAFETY: every call goes to the system's allocator unchanged, and `count` neither allocates nor unwinds.
unsafe impl GlobalAlloc for LimitingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: the caller's guarantees are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        // SAFETY: as above.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
