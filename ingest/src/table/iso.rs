//! Reads the usual spelling of an ISO 8601 time faster than a general parser can.

use chrono::NaiveDate;

use crate::text::integer;

const SECOND: i64 = 1_000_000_000;

/// Reads `YYYY-MM-DD hh:mm:ss`, with a `T` or a space, any fraction, and `Z` or no zone.
/// Neighbouring rows mostly share their minute, so the latest is kept with its time.
#[derive(Default)]
pub struct UsualTimes(Option<([u8; 17], i64)>);

impl UsualTimes {
    #[inline]
    pub fn read(&mut self, text: &[u8]) -> Option<i64> {
        let text = text.strip_suffix(b"Z").unwrap_or(text);
        let (minute, rest) = text.split_first_chunk()?;
        let start = match &self.0 {
            Some((latest, start)) if latest == minute => *start,
            _ => self.0.insert((*minute, start_of(minute)?)).1,
        };
        let (seconds, rest) = rest.split_at_checked(2)?;
        let seconds = digits(seconds).filter(|&seconds| seconds < 60)?;
        let nanoseconds = match rest {
            [] => 0,
            [b'.', fraction @ ..] if fraction.len() <= 9 => {
                digits(fraction)? * 10_u32.pow(9 - fraction.len() as u32)
            }
            _ => return None,
        };
        start.checked_add(i64::from(seconds) * SECOND + i64::from(nanoseconds))
    }
}

fn start_of(minute: &[u8; 17]) -> Option<i64> {
    let marks = [4, 7, 10, 13, 16].map(|at| minute[at]);
    matches!(marks, [b'-', b'-', b'T' | b' ', b':', b':']).then_some(())?;
    let pair = |at: usize| digits(&minute[at..at + 2]);
    let day = NaiveDate::from_ymd_opt(digits(&minute[..4])? as i32, pair(5)?, pair(8)?)?;
    let start = day.and_hms_opt(pair(11)?, pair(14)?, 0)?;
    start.and_utc().timestamp_nanos_opt()
}

/// From one to nine, with no sign.
#[inline]
fn digits(text: &[u8]) -> Option<u32> {
    integer(text)
        .filter(|_| text[0] != b'-')
        .map(|value| value as u32)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::table::cells::{Decimal, Spelling};

    proptest! {
        #![proptest_config(crate::tests::seeded(300))]

        #[test]
        fn what_it_reads_is_what_the_library_reads(
            texts in prop::collection::vec(r"202[34]-02-2[89][T ]2[34]:59:[056-][09](\.[0-9]{0,10})?Z?", 1..9),
        ) {
            let mut usual = UsualTimes::default();
            prop_assert_eq!(usual.read(b"1970-01-01T00:01:02.5Z"), Some(62_500_000_000));
            for text in texts {
                if let Some(time) = usual.read(text.as_bytes()) {
                    prop_assert_eq!(Some(time), Spelling::Iso.read(text.as_bytes(), Decimal::Point));
                }
            }
        }
    }
}
