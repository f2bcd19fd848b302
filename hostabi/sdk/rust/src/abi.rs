//! The host's functions.

#[link(wasm_import_module = "pluglane_v1")]
unsafe extern "C" {
    pub fn get(selector: *const u8, selector_len: usize, buffer: *mut u8, capacity: usize)
    -> isize;
    fn set(selector: *const u8, selector_len: usize, value: *const u8, value_len: usize);
    pub fn del(selector: *const u8, selector_len: usize);
    pub safe fn emit();
    pub safe fn fetch() -> i32;
    pub fn log(level: i32, text: *const u8, text_len: usize);
}

#[inline]
pub fn write(selector: &str, value: &[u8]) {
    // SAFETY: the host only reads the two slices.
    unsafe {
        set(
            selector.as_ptr(),
            selector.len(),
            value.as_ptr(),
            value.len(),
        )
    }
}
