//! The `upper` example as a guest of Bento's `wasm` processor. Pluglane runs it unchanged.

use std::cell::RefCell;

#[link(wasm_import_module = "bento_wasm")]
unsafe extern "C" {
    /// Copies the body to memory from `allocate`. The pointer is in the high half, the length in the low.
    safe fn v0_msg_as_bytes() -> u64;
    fn v0_msg_set_bytes(body: *const u8, len: usize);
}

thread_local! {
    /// One body is held at a time, so one buffer serves, and the host has no `deallocate` to call.
    static BODY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[unsafe(no_mangle)]
extern "C" fn allocate(len: usize) -> *mut u8 {
    BODY.with_borrow_mut(|buffer| {
        if buffer.len() < len {
            buffer.resize(len, 0);
        }
        buffer.as_mut_ptr()
    })
}

#[unsafe(no_mangle)]
extern "C" fn process() {
    let len = v0_msg_as_bytes() as u32 as usize;
    BODY.with_borrow_mut(|buffer| {
        let body = &mut buffer[..len];
        body.make_ascii_uppercase();
        // SAFETY: the host only reads the body.
        unsafe { v0_msg_set_bytes(body.as_ptr(), len) }
    });
}
