//! Asking the allocator beforehand, since an allocation that fails ends the process.

/// Whether so many bytes could be allocated just now.
pub fn has_room_for(bytes: u64) -> bool {
    const TRIFLE: u64 = 16 << 10;
    if bytes <= TRIFLE {
        return true;
    }
    let mut probe: Vec<u8> = Vec::new();
    let has_room = usize::try_from(bytes).is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    // The compiler would take an allocation that is never used for one that succeeds.
    give_back(std::hint::black_box(probe));
    has_room
}

/// Frees a large vector. Shrinking it first keeps glibc from concluding that the program has use for
/// blocks of this size, and holding on to them from then on.
pub fn give_back<T>(mut items: Vec<T>) {
    items.clear();
    items.shrink_to(1);
    drop(std::hint::black_box(items));
}
