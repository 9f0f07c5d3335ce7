//! Opens any bytes as a `.perfmark` file, and uses whatever opens in every way.
#![no_main]

use perfmark::{Format, Trace};
use std::time::Duration;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    // The header's spare bytes choose, so that both the checks and the code behind them are reached.
    if bytes.get(12).is_some_and(|spare| spare % 8 != 7) {
        mend_checksums(&mut bytes);
    }
    let path = std::env::temp_dir().join(format!("perfmark-fuzz-{}.perfmark", std::process::id()));
    std::fs::write(&path, bytes).expect("a writable folder");
    let Ok(whole) = Trace::open(&path) else { return };
    let part = whole.tasks().last().and_then(|task| task.parent()).map(|task| whole.caused_by(task));
    for trace in part.iter().chain([&whole.last(Duration::from_micros(100)), &whole]) {
        assert!(!format!("{trace}{}{}", trace.summary(), trace.stacks()).contains('\u{1b}'));
        for format in [Format::Json, Format::Html, Format::Folded, Format::Perfmark] {
            trace.write(format, std::io::sink()).expect("a sink cannot fail");
        }
    }
});

fn mend_checksums(bytes: &mut [u8]) {
    let mut at = 16;
    while let Some((header, rest)) = bytes.get_mut(at..).and_then(<[u8]>::split_first_chunk_mut::<16>) {
        let len = (u128::from_le_bytes(*header) >> 64).min(rest.len() as u128) as usize;
        header[4..8].copy_from_slice(&crc32fast::hash(&rest[..len]).to_le_bytes());
        let check = crc32fast::hash(&header[2..]) as u16;
        header[..2].copy_from_slice(&check.to_le_bytes());
        at += 16 + len;
    }
}
