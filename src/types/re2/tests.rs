//! The limits. `tests/differential/test_patterns.py` holds the syntax against Kafka.

use super::*;

fn compile(pattern: &str) -> Result<Pattern, PatternError> {
    Pattern::for_ascii(pattern, 249)
}

#[test]
fn patterns_accept_and_match_as_in_re2j() {
    for (pattern, matched, missed) in [
        (r"\Qorders.eu\E", "orders.eu", "orders-eu"),
        (r"[\w-.]+", "a-b.c", "a,b"),
        (r"\pL+", "Orders", "orders1"),
        (r"(?i)\x{212a}", "k", "x"),
        ("a|ab", "ab", "abc"),
        ("a{,2}", "a{,2}", "aa"),
    ] {
        let mut compiled = compile(pattern).unwrap();
        assert!(
            compiled.matches(matched) && !compiled.matches(missed),
            "{pattern}"
        );
    }
    for pattern in ["a**", "(?x)a", "a)(b", r"\1", "a{1001}", r"\p{Letter}"] {
        let refusal = compile(pattern).err();
        assert!(
            matches!(refusal, Some(PatternError::Syntax { .. })),
            "{pattern}"
        );
    }
}

#[test]
fn a_list_of_names_may_be_as_long_as_a_string() {
    let names: Vec<_> = (0..2000).map(|it| format!("{it}.orders.eu")).collect();
    assert!(compile(&names.join("|")).unwrap().matches("1999-orders-eu"));
    assert_eq!(compile(&"a".repeat(PATTERN_MAX_BYTES)).err(), None);
    let too_long = "a".repeat(PATTERN_MAX_BYTES + 1);
    assert_eq!(compile(&too_long).err(), Some(PatternError::TooLong));
}

#[test]
fn repetitions_are_written_out_only_as_far_as_a_name_reaches() {
    let longest = "a".repeat(249);
    for (pattern, matches) in [
        ("((a{1000}){1000}){1000}", false),
        ("((a{0,1000}){1000}){1000}", true),
        ("(a{83}){3}", true),
        ("a{1,248}", false),
        ("a{250}", false),
    ] {
        assert_eq!(
            compile(pattern).unwrap().matches(&longest),
            matches,
            "{pattern}"
        );
    }
    let vast = compile("((a{1,200}){1,200}){1,200}");
    assert_eq!(vast.err(), Some(PatternError::TooLarge));
}

#[test]
fn nesting_cannot_overflow_the_stack() {
    let nested = |depth, closing: &str| format!("{}a{}", "(".repeat(depth), closing.repeat(depth));
    assert!(compile(&nested(16_000, ")")).unwrap().matches("a"));
    assert!(
        compile(&nested(DEPTH_MAX / 2, "|b)+"))
            .unwrap()
            .matches("ab")
    );
    assert_eq!(
        compile(&nested(5000, ")+")).err(),
        Some(PatternError::TooDeep)
    );
}
