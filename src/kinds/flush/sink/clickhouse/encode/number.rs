//! Decimal numbers, read exactly.

use num_traits::{CheckedAdd, CheckedMul, Signed};

/// No type holds a number with more digits.
const DIGIT_LIMIT: i64 = 160;

/// A number such as `-12.5e3`, as its digits.
pub struct Number<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

/// A number times a power of ten, cut off at the point.
pub struct Scaled<N> {
    pub value: N,
    /// Whether only zeros were cut off.
    pub is_exact: bool,
    /// Whether the next integer away from zero is at least as near.
    pub rounds_away: bool,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes();
        let digits = |bytes: &'a [u8]| {
            bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
        };
        let (whole, rest) = digits(unsigned);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i32>().ok()?,
            _ => return None,
        };
        let is_negative = text.starts_with('-');
        (whole.len() + fraction.len() > 0).then_some(Self {
            is_negative,
            whole,
            fraction,
            exponent: exponent.into(),
        })
    }

    pub fn is_negative(&self) -> bool {
        self.is_negative
    }

    /// The number times ten to the power of `scale`. None if `N` cannot hold that.
    pub fn scaled<N>(&self, scale: u32) -> Option<Scaled<N>>
    where
        N: Signed + CheckedAdd + CheckedMul + From<u8>,
    {
        let all = self.whole.iter().chain(self.fraction).map(|digit| digit - b'0');
        let zeros = all.clone().take_while(|digit| *digit == 0).count();
        let mut digits = all.skip(zeros).peekable();
        let before_point = match digits.peek() {
            Some(_) => self.whole.len() as i64 - zeros as i64 + self.exponent + i64::from(scale),
            None => 0,
        };
        if before_point > DIGIT_LIMIT {
            return None;
        }
        let (mut value, ten) = (N::zero(), N::from(10));
        for _ in 0..before_point {
            value = value.checked_mul(&ten)?.checked_add(&N::from(digits.next().unwrap_or(0)))?;
        }
        Some(Scaled {
            value: if self.is_negative { -value } else { value },
            rounds_away: before_point >= 0 && digits.peek().is_some_and(|digit| *digit >= 5),
            is_exact: digits.all(|digit| digit == 0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_scaled_with_no_loss() {
        let cents = |text| {
            let scaled = Number::parse(text)?.scaled::<i128>(2)?;
            Some((scaled.value, scaled.is_exact, scaled.rounds_away))
        };
        assert_eq!(cents("-001.2e1"), Some((-1200, true, false)));
        assert_eq!(cents("19.989999999999998"), Some((1998, false, true)));
        assert_eq!(cents(".005"), Some((0, false, true)));
        assert_eq!(cents("5e-4"), Some((0, false, false)));
        assert_eq!(cents("0e999999"), Some((0, true, false)));
        assert_eq!(["1e40", "1e999999", "", "-", "1e", "1 "].map(cents), [None; 6]);
    }
}
