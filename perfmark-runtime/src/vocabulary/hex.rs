//! Lowercase hexadecimal, eight digits at a time. Every request of a service has 48 of them read or written.

/// A 1 in each byte.
const ONES: u64 = u64::MAX / 0xff;

/// From a number below 16 in each byte.
#[inline(always)]
fn digits_of(values: u64) -> u64 {
    let are_letters = (values + 6 * ONES) >> 4 & ONES;
    values + u64::from(b'0') * ONES + are_letters * u64::from(b'a' - b'0' - 10)
}

#[inline(always)]
fn write_eight(number: u32) -> [u8; 8] {
    let mut values = u64::from(number);
    values = (values | values << 16) & 0x0000_ffff_0000_ffff;
    values = (values | values << 8) & 0x00ff_00ff_00ff_00ff;
    values = (values | values << 4) & (0x0f * ONES);
    digits_of(values).to_be_bytes()
}

/// Bytes are digits if writing their values gives them back.
#[inline(always)]
fn read_eight(digits: [u8; 8]) -> Option<u32> {
    let digits = u64::from_be_bytes(digits);
    let are_letters = digits >> 6 & ONES;
    let values = ((digits & (0x0f * ONES)) + 9 * are_letters) & (0x0f * ONES);
    let mut number = (values | values >> 4) & 0x00ff_00ff_00ff_00ff;
    number = (number | number >> 8) & 0x0000_ffff_0000_ffff;
    (digits_of(values) == digits).then_some((number | number >> 16) as u32)
}

/// Fills 2 or 16 bytes with the number's last digits.
#[inline(always)]
pub fn write(digits: &mut [u8], number: u64) {
    let all = [write_eight((number >> 32) as u32), write_eight(number as u32)];
    digits.copy_from_slice(&all.as_flattened()[16 - digits.len()..]);
}

/// Of 2 or 16 digits. `from_str_radix` would also take capitals and a sign.
#[inline(always)]
pub fn read(digits: &[u8]) -> Option<u64> {
    let mut all = [[b'0'; 8]; 2];
    all.as_flattened_mut()[16 - digits.len()..].copy_from_slice(digits);
    Some(u64::from(read_eight(all[0])?) << 32 | u64::from(read_eight(all[1])?))
}

#[cfg(all(test, feature = "record"))]
mod tests {
    #[test]
    fn each_byte_in_each_place_is_read_as_the_standard_library_reads_it() {
        for (place, byte) in (0..16).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
            let mut digits = *b"0123456789abcdef";
            digits[place] = byte;
            let is_digit = matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let expected =
                is_digit.then(|| u64::from_str_radix(str::from_utf8(&digits).unwrap(), 16).unwrap());
            assert_eq!(super::read(&digits), expected);
            let mut written = [0; 16];
            super::write(&mut written, expected.unwrap_or(0));
            assert_eq!(written == digits, is_digit);
        }
    }
}
