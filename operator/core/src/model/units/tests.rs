//! Properties of the parsers, against plain arithmetic.

use jiff::SignedDuration;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const KI: u128 = 1 << 10;
/// Each suffix, with its worth in billionths.
const SUFFIXES: [(&str, u128); 13] = [
    ("n", 1),
    ("u", 1_000),
    ("m", 1_000_000),
    ("", 1_000_000_000),
    ("k", 10_u128.pow(12)),
    ("M", 10_u128.pow(15)),
    ("G", 10_u128.pow(18)),
    ("E", 10_u128.pow(27)),
    ("e-2", 10_u128.pow(7)),
    ("E+3", 10_u128.pow(12)),
    ("Ki", KI * 1_000_000_000),
    ("Gi", KI.pow(3) * 1_000_000_000),
    ("Ei", KI.pow(6) * 1_000_000_000),
];

fn amount(text: &str, resource: &str) -> Option<i64> {
    text.parse::<Quantity>().ok().map(|quantity| quantity.amount_of(resource))
}

#[test]
fn a_duration_is_written_the_short_way() {
    for text in ["0s", "10m", "1h30m", "72h1s", "1s2ms3us4ns"] {
        assert_eq!(format_duration(parse_duration(text).unwrap()), text);
    }
    assert_eq!(format_duration(SignedDuration::from_secs(-1)), "0s");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_quantity_is_its_number_times_its_suffix_rounded_up(
        whole in 0..100_000_u128, thousandths in 0..1000_u128, (suffix, nanos) in select(&SUFFIXES[..]),
    ) {
        let text = format!("{whole}.{thousandths:03}{suffix}");
        let expected = |step: u128| i64::try_from(((whole * 1000 + thousandths) * nanos).div_ceil(1000 * step)).unwrap_or(i64::MAX);
        prop_assert_eq!(amount(&text, "memory"), Some(expected(1_000_000_000)));
        prop_assert_eq!(amount(&text, "cpu"), Some(expected(1_000_000)));
        prop_assert_eq!(amount(&format!("-{text}"), "cpu"), None);
    }

    #[test]
    fn an_amount_reads_back_as_it_was_written(
        number in 0..i64::MAX, shift in 0..60_u32, resource in select(&["cpu", "memory", "pods"][..]),
    ) {
        for written in [number >> shift, number >> shift << shift] {
            prop_assert_eq!(amount(&format_amount(resource, written), resource), Some(written));
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(hours in 0..100_000_i64, minutes in 0..1000_i64, millis in 0..100_000_i64) {
        let text = format!("{hours}h{minutes}m{}.{:03}s", millis / 1000, millis % 1000);
        let expected = SignedDuration::from_millis((hours * 60 + minutes) * 60_000 + millis);
        prop_assert_eq!(parse_duration(&text), Ok(expected));
        for wrong in [format!("-{text}"), format!("{text}1"), format!("{text} ")] {
            prop_assert!(parse_duration(&wrong).is_err());
        }
    }

    #[test]
    fn a_duration_reads_back_as_it_was_written(nanos in 0..i64::MAX, shift in 0..63_u32) {
        let duration = SignedDuration::from_nanos(nanos >> shift);
        prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }

    #[test]
    fn no_text_makes_a_parser_panic_or_go_negative(
        text in "[+-]?[0-9]{0,45}\\.?[0-9]{0,45}([eE][+-]?[0-9]{1,12}|[KMGE]i|[hmsµnu]{1,2}|\\PC{0,3})",
    ) {
        prop_assert!(amount(&text, "cpu").is_none_or(|amount| amount >= 0));
        prop_assert!(!parse_duration(&text).is_ok_and(|duration| duration.is_negative()));
    }
}
